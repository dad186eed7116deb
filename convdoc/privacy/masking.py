"""Replaces a conversation's personal details by placeholders such as [name].

A detail found in one turn is masked in every turn, since an expert often repeats it without the cue
words that revealed it.
"""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence

from convdoc.corpus.records import Conversation, Utterance
from convdoc.privacy.cues import NO_NAMES, said_to_be_ours
from convdoc.privacy.detail import Detail, key_of, texts_of, words_of
from convdoc.privacy.evidence import Detected, Evidence, listed_names, phrases_in
from convdoc.privacy.extending import extend_details
from convdoc.privacy.forms import is_amount

_MIN_REPEAT_DIGITS = 3  # shorter numbers, such as house numbers, recur by chance


class Masker:
    """Masks one conversation at a time, using the evidence from the whole corpus."""

    def __init__(
        self, evidence: Evidence, keep: Sequence[str], document_ids: Container[str]
    ) -> None:
        self._evidence, self._ids, self._document_ids = evidence, evidence.ids, document_ids
        self._kept_keys = set(map(key_of, keep))
        self._kept_words = NO_NAMES | {word for phrase in keep for word in words_of(phrase)}

    def _is_rare(self, word: str) -> bool:
        word = word.casefold()
        known = word in self._kept_words or self._evidence.is_ordinary([word])
        return not known and not self._evidence.is_common(word)

    def _is_harmless(self, detail: Detail, message: Utterance) -> bool:
        """Whether a detected detail may stay, as a kept phrase, public or an ordinary word."""
        evidence, words = self._evidence, words_of(detail.of(message["text"]))
        if key_of("".join(words)) in self._kept_keys:
            return True
        if detail.kind == "name" and self._kept_words.issuperset(words):
            return True
        if evidence.is_public(words, detail.kind):
            return detail.kind != "private" or message["role"] == "expert"
        # The tagger is trusted on an everyday word such as "Will", and not on a brand.
        doubtful = detail.source == "probe" or not any(map(evidence.is_common, words))
        revealing = detail.kind == "private" and message["role"] == "user"
        return (
            detail.source != "rule" and doubtful and not revealing and evidence.is_ordinary(words)
        )

    def _given_out(self, messages: list[Utterance], details: list[list[Detail]]) -> set[str]:
        """Returns the keys of the contacts that an expert mentions first, as the company's. The
        wording alone is not trusted where a large corpus has the contact only once."""
        first: dict[str, bool] = {}
        for message, message_details in zip(messages, details, strict=True):
            text, named = message["text"], any(detail.kind == "name" for detail in message_details)
            for detail in message_details:
                ours = message["role"] == "expert" and said_to_be_ours(detail, text)
                personal = (
                    named
                    and detail.kind == "email"
                    and self._has_name(detail, message_details, text)
                )
                first.setdefault(key_of(detail.of(text)), ours and not personal)
        return {key for key, ours in first.items() if ours and not self._evidence.is_one_off(key)}

    @staticmethod
    def _has_name(address: Detail, details: list[Detail], text: str) -> bool:
        """Whether the part of a mail address before the @ contains a detected name."""
        names = {word for d in details if d.kind == "name" for word in words_of(d.of(text))}
        return not names.isdisjoint(words_of(address.of(text).partition("@")[0]))

    def _echoes(self, message: Utterance, known: set[str], given_out: set[str]) -> Iterator[Detail]:
        """Yields repeats of details that are `known` in this conversation or masked everywhere."""
        evidence, text = self._evidence, message["text"]
        occurrences = list(evidence.occurrences(text))
        public = [
            detail
            for detail, key in occurrences
            if key in given_out or self._is_harmless(detail._replace(source="tagger"), message)
        ]
        for detail, key in _outside(occurrences, public):
            value = detail.of(text)
            if key.isdecimal() and (len(key) < _MIN_REPEAT_DIGITS or is_amount(text, *detail[:2])):
                continue
            if evidence.is_common(key) and detail.kind in ("name", "address"):
                known_here = key in known and detail.kind == "name" and value[0].isupper()
            else:
                known_here = key in known
            if known_here or evidence.spreads(key):
                yield detail._replace(source="tagger")  # so that a rule's kind wins

    def __call__(self, conversation: Conversation, details: list[list[Detail]]) -> Conversation:
        """Returns the masked conversation. `details` has one list per text of `texts_of`."""
        messages = texts_of(conversation)
        given_out = self._given_out(messages, details)
        known = {key_of("".join(words)) for words, _ in listed_names(conversation)}
        personal = []
        for message, message_details in zip(messages, details, strict=True):
            text = message["text"]
            keyed = [(detail, key_of(detail.of(text))) for detail in message_details]
            public = [detail for detail, key in keyed if key in given_out]
            message_details = [
                d for d, _ in _outside(keyed, public) if not self._is_harmless(d, message)
            ]
            known |= {
                key_of("".join(words)) for d in message_details for words, _ in phrases_in(d, text)
            }
            personal.append(message_details)
        texts = []
        for message, message_details in zip(messages, personal, strict=True):
            found = [*message_details, *self._echoes(message, known, given_out)]
            texts.append(
                _replaced(message["text"], extend_details(message["text"], found, self._is_rare))
            )

        *turn_texts, summary, topic, domain = texts
        turn_ids = self._ids.turn_ids(conversation, known)
        turns = zip(conversation["turns"], turn_texts, turn_ids, strict=True)
        named = conversation["doc_id"] in self._document_ids
        return conversation | {
            "id": self._ids.conversation_id(conversation, known),
            "doc_id": conversation["doc_id"] if named else topic or None,
            "domain": domain or None,
            "turns": [turn | {"id": name, "text": text} for turn, text, name in turns],
            "summary": summary or None,
            "names": [],
        }


def mask_corpus(
    corpus: Callable[[], Iterable[Detected]],
    manual: Mapping[str, str],
    keep: Sequence[str],
    is_common: Callable[[str], bool],
) -> Iterator[Conversation]:
    """Masks every conversation. `corpus` is read three times and never held in memory. `manual`
    maps document ids to texts."""
    evidence = Evidence(corpus, manual.values(), is_common)
    masker = Masker(evidence, keep, manual)
    return (masker(conversation, details) for conversation, details in corpus())


def _outside(keyed: list[tuple[Detail, str]], spared: list[Detail]) -> Iterator[tuple[Detail, str]]:
    """Returns the (detail, key) pairs that the `spared` spans do not wholly cover."""
    covered = {position for detail in spared for position in range(detail.start, detail.end)}
    return (pair for pair in keyed if not covered.issuperset(range(pair[0].start, pair[0].end)))


def _replaced(text: str, details: list[Detail]) -> str:
    """Replaces the details by placeholders. Details share one placeholder if they overlap, or if
    they are of one kind with only a space between them."""
    pieces, cursor, last_kind = [], 0, ""
    for start, end, kind, _ in sorted(details, key=lambda d: (d.start, d.source != "rule", -d.end)):
        if start >= cursor and not (kind == last_kind and text[cursor:start] == " "):
            pieces += [text[cursor:start], f"[{kind}]"]
            last_kind = kind
        cursor = max(cursor, end)
    return "".join(pieces) + text[cursor:]
