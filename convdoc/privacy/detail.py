"""A personal detail in a text, and the texts of a conversation that may hold one."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Literal, NamedTuple

from convdoc.corpus.records import Conversation, Utterance
from convdoc.corpus.words import plain_spaces

Kind = Literal[
    "name", "email", "phone", "card", "account", "address", "link", "date", "handle", "secret",
    "private",  # what is said of someone's health, money or other circumstances
]  # fmt: skip
# A rule is a pattern or a cue phrase, and the tagger is the token classifier. The probe is a linear
# classifier on word vectors, and errs more often than the tagger.
FoundBy = Literal["rule", "tagger", "probe"]

WORD = re.compile(r"\w+")
_BETWEEN_WORDS = re.compile(r"[ ,./'-]{0,3}")


class Detail(NamedTuple):
    """The character span of a personal detail in a text."""

    start: int
    end: int
    kind: Kind
    source: FoundBy = "rule"

    def of(self, text: str) -> str:
        return text[self.start : self.end]


def words_of(text: str) -> tuple[str, ...]:
    return tuple(word.casefold() for word in WORD.findall(text))


def key_of(text: str) -> str:
    """Returns a key that ignores case, spacing and punctuation. A number's key is its last ten
    digits, so that a country code makes no difference."""
    compact = "".join(words_of(text))
    return compact[-10:] if compact.isdecimal() else compact


def texts_of(conversation: Conversation) -> list[Utterance]:
    """Returns the turns, followed by the summary, doc_id (topic) and domain as user turns."""
    fields = conversation["summary"], conversation["doc_id"], conversation["domain"]
    turns = [*conversation["turns"], *(Utterance(role="user", text=text or "") for text in fields)]
    return [Utterance(role=turn["role"], text=plain_spaces(turn["text"])) for turn in turns]


def merge_adjacent(text: str, words: list[Detail]) -> Iterator[Detail]:
    """Merges neighbouring words of one kind into one detail."""
    for _, same_kind in groupby(words, key=lambda word: word.kind):
        detail, *rest = same_kind
        for word in rest:
            if _BETWEEN_WORDS.fullmatch(text, detail.end, word.start):
                detail = detail._replace(end=word.end)
            else:
                yield detail
                detail = word
        yield detail
