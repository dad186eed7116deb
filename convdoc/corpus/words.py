"""English words and stems, for comparing texts without a model."""

import re
from functools import lru_cache

import Stemmer

_WORD = re.compile(r"\w+")
# Symbols and punctuation inside numbers count, since "$1.50" differs from "$150".
_MEANING = re.compile(r"\d+(?:[.,:/]\d+)*|[^\W\d]+|[$%<>+=\u20ac\u00a3]|-(?=\d)")
_OTHER_SPACE = re.compile("[\xa0\u2000-\u200a\u202f]")
# The placeholders that masking puts in place of personal details.
PLACEHOLDER = re.compile(
    r"\[(?:name|email|phone|card|account|address|link|date|handle|secret|private)\]"
)
_GRAMMAR = """
a about after all also am an and another any anything are aren as at be because been before being
both but by can cannot could couldn d did didn do does doesn doing don each either else even for
from further had hadn has hasn have haven having he her here him his how however i if in into is
isn it its just ll m may me might more most much must my myself neither no nor not now of on once
one only or other our ours out re s same shall she should shouldn so some something still such t
than that the their them then there these they this those through to too up upon us ve very was
wasn we were weren what when where whether which while who whom whose why will with won would
wouldn yet you your yours yourself
"""
_SMALL_TALK = """
alright bye good goodbye great hello help hey hi know like ok okay please question really sorry
sure tell thank thanks want well yeah yes
"""
FUNCTION_WORDS = frozenset((_GRAMMAR + _SMALL_TALK).split())


@lru_cache(maxsize=1 << 16)
def stem_of(word: str) -> str:
    return Stemmer.Stemmer("english").stemWord(word)


def stems(text: str) -> list[str]:
    return list(map(stem_of, _WORD.findall(text.lower())))


def content_stems(text: str) -> list[str]:
    """Returns the stems of a text's content words, leaving out stop words and small talk."""
    return [stem_of(word) for word in _WORD.findall(text.lower()) if word not in FUNCTION_WORDS]


def wording(text: str) -> str:
    """Returns a text without the case, spacing and punctuation that change no meaning."""
    return " ".join(_MEANING.findall(text.casefold()))


def plain_spaces(text: str) -> str:
    """Replaces no-break and other special spaces, which editors put into names and numbers."""
    return _OTHER_SPACE.sub(" ", text)
