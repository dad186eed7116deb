"""Cue phrases which show that a word is a name, or that a contact is the company's.

These cues are English. In other languages the models and the corpus decide alone.
"""

import re
from collections.abc import Iterator
from itertools import dropwhile

from convdoc.corpus.records import Utterance
from convdoc.corpus.words import FUNCTION_WORDS
from convdoc.privacy.detail import Detail, words_of
from convdoc.privacy.forms import is_toll_free

_NAME = r"[^\W\d_][\w'\u2019-]*"
_STATED_NAME = re.compile(
    rf"(?i:\bmy (?:\w+ )?name(?: is|['\u2019]s)|\b(?:last|first|sur) ?name is|\bname:"
    rf"|\b(?:mrs?|ms|dr)\b\.?) +({_NAME})"
)
_GREETING = re.compile(
    r"(?:hi|hello|hey|dear|hallo|good (?:morning|afternoon|evening)|guten (?:morgen|tag|abend)),? +"
    r"([^\W\d_]{3,30})\b",
    re.I,
)
_ASKS_NAME = re.compile(r"\byour (?:\w+ ){0,3}name\b[^.!]{0,30}[?.]?$|who am i speaking", re.I)
_MAX_NAME_WORDS = 4
_NOT_NAMES = """
agent all bot customer dear desk dr everyone guest madam miss mr mrs ms name operator service sir
support team there user visitor different spelled spelt wrong incorrect misspelled changed changing
missing
"""
NO_NAMES = FUNCTION_WORDS - {"will", "may", "don"} | set(_NOT_NAMES.split())

_COMPANY_MAILBOX = re.compile(
    r"(?:^|[._-]|customer|tech|help)(?:support|help|info|contact|billing|sale|service|care|team|hello"
    r"|office|return|order|account|privacy|legal|claim|press|media|feedback|desk|refund)s?(?![a-z])",
    re.I,
)
_COMPANY_HANDLE = re.compile(r"(?:help|helps|support|cares?)$", re.I)
_PRIVATE_HOST = re.compile(
    r"@(?:g(?:oogle)?mail|yahoo|hotmail|outlook|live|icloud|aol|proton\w*|gmx)\."
)
_CUSTOMER_CUE = re.compile(
    r"\byour (?:\w+ ){0,2}(?:phone|number|mobile|cell|e-?mail|address|contact|login)|on file"
    r"|\b(?:call|reach|text|contact|e-?mail|ring|phone)(?:ed|ing)? you\b|\bis that\b|\bis it\b"
    r"|\b(?:i|we)\b[^.!?]{0,40}\b(?:sent|send|see|show|updated|changed|texted|e-?mailed)\b"
    r"|\b(?:was|been|be) sent\b|\bregistered\b|\blinked\b|\b(?:you|he|she) (?:gave|used)\b",
    re.I,
)
_YOUR = re.compile(r"\byour (?:\w+ ){0,4}\W*$", re.I)
_COMPANY_CUE = re.compile(
    r"\b(?:us|hotline|helpline|line|desk|office|department|cent(?:er|re)|toll|tty|fax)\b"
    r"|\bour (?:[\w-]+ ){0,7}(?:at|on|is|via|\w+:)\W*$"
    r"|(?:^|\b(?:please|can|should|must|to|or|just|may|by) )"
    r"(?:call|calling|dial|phone|e-?mail|contact|write)(?: at| on| to)?\W*$",
    re.I,
)


def _is_no_name(word: str) -> bool:
    return NO_NAMES.issuperset(words_of(word))


def greeted_word(message: Utterance) -> str | None:
    """Returns the capitalized word that an expert's message greets, as in "Good morning Ana"."""
    found = _GREETING.match(message["text"]) if message["role"] == "expert" else None
    return found[1].casefold() if found and found[1][0].isupper() else None


def stated_names(message: Utterance, before: Utterance | None) -> Iterator[Detail]:
    """Yields the names that follow "my name is" or "Mr", or that answer a request for a name."""
    text = message["text"]
    words = [found.span(1) for found in _STATED_NAME.finditer(text)]
    asked = before and before["role"] != message["role"] and before["text"][-200:].strip()
    if asked and _ASKS_NAME.search(asked) and len(text.split()) <= _MAX_NAME_WORDS:
        answer = list(dropwhile(lambda word: _is_no_name(word[0]), re.finditer(_NAME, text)))
        if "@" not in text and not any(_is_no_name(word[0]) for word in answer):
            words += [word.span() for word in answer]
    for start, end in words:
        if end - start > 1 and not _is_no_name(text[start:end]):
            yield Detail(start, end, "name")


def _sentence_around(detail: Detail, text: str) -> tuple[str, str]:
    """Returns the text just before and just after the detail, within its sentence."""
    before = re.split(r"[.!?]\s|\n", text[max(0, detail.start - 160) : detail.start])[-1]
    return before, re.split(r"[.!]\s|\n", text[detail.end : detail.end + 40])[0]


def said_to_be_theirs(detail: Detail, text: str) -> bool:
    """Whether an expert speaks of the detail as the user's own."""
    before, after = _sentence_around(detail, text)
    private_host = _PRIVATE_HOST.search(detail.of(text).casefold())
    theirs = _CUSTOMER_CUE.search(before + after) or _YOUR.search(before) or after.endswith("?")
    return bool(private_host or theirs)


def said_to_be_ours(detail: Detail, text: str) -> bool:
    """Whether an expert gives the detail out as a contact of the company's."""
    if detail.kind not in ("email", "phone", "address", "handle"):
        return False
    value, (before, _) = detail.of(text), _sentence_around(detail, text)
    if detail.kind == "phone" and is_toll_free(value):
        return True
    if detail.kind == "handle":
        return bool(_COMPANY_HANDLE.search(value))
    is_company = detail.kind == "email" and bool(_COMPANY_MAILBOX.search(value.partition("@")[0]))
    if said_to_be_theirs(detail, text):
        return (
            is_company
            and bool(_COMPANY_CUE.search(before))
            and not _PRIVATE_HOST.search(value.casefold())
        )
    return is_company or bool(_COMPANY_CUE.search(before))
