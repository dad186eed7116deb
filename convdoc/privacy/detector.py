"""Detects personal details in each text of a conversation, with taggers, a probe and rules.

The detector judges each conversation alone. evidence.py adds statistics from the whole corpus.
"""

from collections.abc import Sequence

from convdoc.corpus.records import Conversation, Utterance
from convdoc.device import Device
from convdoc.privacy.detail import Detail, texts_of
from convdoc.privacy.probe import WordProbe
from convdoc.privacy.tagger import TokenTagger
from convdoc.privacy.verdict import details_in


class Detector:
    """Combines the token classifiers, the word probe and the rules into one predictor."""

    def __init__(self, detector: str, embedder: str, names: str | None, device: Device) -> None:
        self._taggers = [TokenTagger(model, device) for model in (detector, names) if model]
        self._probe = WordProbe(embedder, device)

    def predict(self, conversations: Sequence[Conversation]) -> list[list[list[Detail]]]:
        """Returns the details in each text (`texts_of`) of each conversation. They may overlap."""
        messages = [texts_of(conversation) for conversation in conversations]
        # Scripted messages repeat, so the models run once per distinct message.
        distinct = dict.fromkeys((m["role"], m["text"]) for turns in messages for m in turns)
        probed = self._probe.predict([Utterance(role=role, text=text) for role, text in distinct])
        by_models = dict(zip(distinct, probed, strict=True))
        texts = list(dict.fromkeys(text for _, text in distinct))
        for tagger in self._taggers:
            tagged = dict(zip(texts, tagger.predict(texts), strict=True))
            for (_, text), found in by_models.items():
                found.details.extend(tagged[text])
        return [
            [
                details_in(message, before, *by_models[message["role"], message["text"]])
                for before, message in zip([None, *turns], turns, strict=False)
            ]
            for turns in messages
        ]
