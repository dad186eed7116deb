"""Checks a generated highlight for a lost "not" or a changed number, which make the advice wrong.

The check compares words, not meanings. A false alarm costs little, since the expert's own words
then replace the highlight.
"""

import re

from convdoc.corpus.figures import figures

# A "No" before a comma or a full stop answers the user, and negates nothing in the advice.
_NEGATION = re.compile(
    r"\b(?:not|never|cannot|without|unless|no(?![,.!]|\s+problem))\b|n['\u2019]t\b", re.IGNORECASE
)


def negations(text: str) -> int:
    return len(_NEGATION.findall(text))


def faithful(highlight: str, said: str) -> bool:
    """Whether the highlight has as many negations as the expert's text, and no new number."""
    return figures(highlight) <= figures(said) and negations(highlight) == negations(said)
