"""Finds a text's figures: numbers, weekdays and months, however they are spelled.

Entailment models are weak at figures, which have a fixed form, so a rule compares them. Digits work
in every language, and spelled-out figures in English and German.
"""

import re

_SPELLED = (
    "zero|null one|eins two|zwei three|drei four|vier five|fünf six|sechs seven|sieben eight|acht "
    "nine|neun ten|zehn eleven|elf twelve|zwölf thirteen|dreizehn fourteen|vierzehn "
    "fifteen|fünfzehn sixteen|sechzehn seventeen|siebzehn eighteen|achtzehn nineteen|neunzehn"
)
_TENS = (
    "twenty|zwanzig thirty|dreißig forty|vierzig fifty|fünfzig sixty|sechzig seventy|siebzig "
    "eighty|achtzig ninety|neunzig hundred|hundert"
)
_CALENDAR = (
    "monday|montag tuesday|dienstag wednesday|mittwoch thursday|donnerstag friday|freitag "
    "saturday|samstag sunday|sonntag january|januar february|februar march|märz april june|juni "
    "july|juli august september october|oktober november december|dezember"
)
_VALUES = {
    word: value
    for words, value in (
        *((words, str(number)) for number, words in enumerate(_SPELLED.split())),
        *((words, str(10 * number)) for number, words in enumerate(_TENS.split(), 2)),
        *((words, words.partition("|")[0]) for words in _CALENDAR.split()),
    )
    for word in words.split("|")
}
FIGURE = re.compile(
    r"\d+(?:[.,:]\d+)*|\bMay(?= \d)|(?<=\d )May\b|\b[Oo]ne(?=[ -](?:hour|day|week|month|year))"
    rf"|(?i:\b(?:{'|'.join(sorted(_VALUES.keys() - {'one'}))})(?=s?\b))"
)


def figures(text: str) -> frozenset[str]:
    """Returns the figures in one spelling: "ten", "10th" and "10.00" all become "10"."""
    words = (figure.lower() for figure in FIGURE.findall(text))
    return frozenset(
        _VALUES.get(word) or re.sub(r"[,.](?=\d{3}\b)|[.,:]00$", "", word).replace(",", ".")
        for word in words
    )
