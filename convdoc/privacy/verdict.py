"""Combines the predictions of the rules and the models for one message."""

import re
from collections.abc import Callable, Iterable

from convdoc.corpus.figures import FIGURE
from convdoc.corpus.records import Utterance
from convdoc.corpus.words import content_stems, stems
from convdoc.privacy.cues import said_to_be_theirs, stated_names
from convdoc.privacy.detail import Detail
from convdoc.privacy.forms import fixed_forms, mentions_birth

Spans = Iterable[tuple[int, int]]

_BIRTH_YEAR = re.compile(r"(?<!\d)(?:19\d\d|200\d)(?!\d)")
_SECOND_PERSON = re.compile(r"\b(?:you|your|u|ur)\b", re.I)
_MIN_CONTEXT_WORDS = 3
_TIME_STEMS = frozenset(
    stems("minute hour day week month year working business time ago last since")
)
_PLAIN_WORD = re.compile(r"[^\W\d_]{1,30}")


def _reveals_nothing(phrase: str) -> bool:
    """Whether a phrase is only grammar or a span of time. Masking "not" would reverse a rule."""
    words = content_stems(FIGURE.sub(" ", phrase))
    return _TIME_STEMS.issuperset(words) and bool(words or not FIGURE.search(phrase))


def _plausible(detail: Detail, message: Utterance) -> bool:
    """Rejects the models' usual false positives, such as delivery dates or the word "tracking"."""
    value = detail.of(text := message["text"])
    if detail.kind == "private" and _reveals_nothing(value):
        return False
    if message["role"] == "expert":
        if detail.kind == "private":  # without "you", the expert is stating a general policy
            return bool(_SECOND_PERSON.search(text))
        # An expert's plain word, such as a German noun, is seldom a user name.
        is_word = detail.kind == "handle" and value.isalpha() and value.istitle()
        if is_word or (detail.kind == "address" and value.isdecimal()):
            return said_to_be_theirs(detail, text)
    if detail.kind == "date":
        return len(value) > 4 and bool(_BIRTH_YEAR.search(value) or mentions_birth(text))
    if detail.kind in ("account", "phone", "link", "email"):
        return len(value) > 2 and not _PLAIN_WORD.fullmatch(value)
    if detail.kind == "address" and detail.source == "probe":  # it mistakes products for places
        return len(value.split()) > 2 and bool(re.search(r"\d", value))
    if detail.kind in ("secret", "handle"):
        return len(value) > 2
    return len(value) > 1 or not value.isascii()


def _coverage(text: str, spans: Spans) -> Callable[[Detail], bytearray]:
    """Returns a function that flags which of a detail's characters lie in one of the spans."""
    marked = bytearray(len(text))
    for start, end in spans:
        marked[start:end] = b"\1" * (end - start)
    return lambda detail: marked[detail.start : detail.end]


def _spans(details: Iterable[Detail]) -> Spans:
    return ((detail.start, detail.end) for detail in details)


def _may_be_public(detail: Detail, message: Utterance) -> bool:
    """Whether the detail may be public rather than personal.

    Within a sentence, a name may be a shop's or a singer's, and an expert's contact or number may
    be the company's. A mail address qualifies only if it has one plain word before the @.
    """
    text = message["text"]
    if len(text.split(maxsplit=20)) - len(detail.of(text).split()) < _MIN_CONTEXT_WORDS:
        return False
    if detail.source == "tagger" and detail.kind in ("name", "handle"):
        return True
    if message["role"] == "user" or said_to_be_theirs(detail, text):
        return False
    if detail.kind == "email":
        return detail.of(text).partition("@")[0].isalpha()
    return detail.kind in ("phone", "account", "handle")


def _is_contact(detail: Detail, text: str) -> bool:
    """Whether the detail is clearly a contact. Bare digits may be an account number, and a handle
    that opens a reply addresses the customer, so neither counts."""
    contact = detail.kind in ("email", "phone") or (detail.kind == "handle" and detail.start > 0)
    return contact and not detail.of(text).isdecimal()


def details_in(
    message: Utterance, before: Utterance | None, by_models: list[Detail], suspects: Spans
) -> list[Detail]:
    """Returns the message's details, from the rules and the models' plausible predictions.

    `suspects` are the spans of words that the probe gives even a small probability of being
    personal. No details are returned if all of them may be public and none overlaps a suspect.
    """
    text = message["text"]
    by_rules, harmless = fixed_forms(message, before["text"] if before else "")
    tagged = _coverage(text, _spans(by_models))
    by_rules = [
        detail
        for detail in by_rules
        if any(tagged(detail))
        or not (_is_contact(detail, text) and _may_be_public(detail, message))
    ]
    settled = _coverage(text, (*_spans(by_rules), *harmless))
    details = [*by_rules, *stated_names(message, before)]
    for detail in by_models:
        if _plausible(detail, message) and (detail.kind == "private" or not all(settled(detail))):
            details.append(detail)
    suspect = _coverage(text, suspects)
    if all(_may_be_public(detail, message) and not any(suspect(detail)) for detail in details):
        return []
    return details
