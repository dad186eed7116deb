"""Finds where sentences end, with nupunkt's Punkt tokenizer, in time linear in the text.

nupunkt's own model was trained on legal text and mistakes "app", "bank" and "month" for
abbreviations. So the tokenizer gets English and German abbreviations from support texts instead.
"""

import re
from collections.abc import Iterator
from functools import cache
from itertools import product

from nupunkt import PunktParameters, PunktSentenceTokenizer
from nupunkt.core.constants import ORTHO_BEG_LC, ORTHO_BEG_UC

from convdoc.corpus.words import FUNCTION_WORDS

# These abbreviations lead to what follows, so they never end a sentence.
_LEADING = """
approx appr ca cf dr e.g eg esp excl i.e ie incl mr mrs ms prof resp viz vs
bspw bzgl bzw d.h evtl exkl gem ggf ggfs inkl lt sog u.a vgl voraussichtl z z.b zzgl
"""
# These abbreviations end a sentence only if the next word usually starts a sentence.
_OPEN = """
acc acct addr appt apt attn ave avg bldg blvd ch co corp dept est ext fig govt inc intl jr ltd max
mt nos nr orig para pg pp pt qty rd ref reg sr st std ste tel u.k u.s ver vol
jan feb apr jun jul aug sep sept oct nov dec mon tue tues thu thur thurs fri
abs anz dez di einschl fr mind mio mo mrd mtl mwst okt sa stk str tägl ust usw zzt
"""
# These abbreviations close a phrase or are also words. They end a sentence before any capitalized
# word except a month, a weekday or a time zone.
_CLOSING = """
a.m p.m etc no art sec secs min mins hr hrs wk wks yr yrs ft lb lbs oz pcs sq gal misc temp
mar wed sat sun
"""
_MONTHS = """
january february march april may june july august september october november december
jan feb mar apr jun jul aug sep sept oct nov dec januar februar märz mai juni juli oktober dezember
okt dez
"""
_TIMES = """
monday tuesday wednesday thursday friday saturday sunday mon tue wed thu fri sat sun
eastern central mountain pacific et ct mt pt est edt cst cdt mst mdt pst pdt cet cest gmt bst utc
"""
_OPENERS = """
ask bring call check choose click contact enter go keep make open otherwise pay press select send
tap try use wait aber bitte danach dann das der die ein eine es ich sie wenn wir
"""
# The tokenizer misses CJK stops, and a full stop before an ellipsis.
_LINE = re.compile(r"(?:[^\n.\u3002\uff01\uff1f]++|\.(?! \.\.))*+.?", re.S)
_STOP = re.compile(r"[.!?].")
_FOOTNOTE = re.compile(r"(?<=[.!?])\^\d{1,3}(?= )")
_LONG_WORD = re.compile(r"(?<!\S)\S{24,}(?=\S{8})")  # all but a long word's last 8 characters
_NEAR = 24  # characters on each side of a stop
# Each pair matches the text before and after a full stop that the tokenizer mistakes for an end.
_RUNS_ON = [
    (re.compile(before, re.I), re.compile(after))
    for before, after in (
        (rf"(?<![\w.'])(?:{'|'.join(map(re.escape, _LEADING.split()))})\.$", ""),
        (r"\bz\. ?b\.$", ""),
        (r"(?:nr|[a-zß]str)\.$", r"\w*\d"),  # German joins them to nouns: "Bestellnr. 5"
        (r"\b(?:am|im|zu[mr]|vom|de[mnrs]|ab|bis) \d{1,2}\.(?:\d{1,2}\.)?$", r"(?!Ich|Wir|Sie)"),
        (r"\b\d{1,2}\.$", rf"(?i:{'|'.join(_MONTHS.split()).replace('may|', '')})\b"),
    )
]
_SHORT_WORD = re.compile(r"(?<![\w.@'])[A-Za-z]{1,5}\.$")
_CHAT_OPENERS = (
    "i you we it the this that then so yes no ok okay well thanks please vielen danke ja"
)
_LOWER_CASE_WORD = re.compile(
    rf"(?!(?:{'|'.join(_CHAT_OPENERS.split() + _OPENERS.split())})\b)[a-z]+\b"
)


@cache
def _tokenizer() -> PunktSentenceTokenizer:
    parameters = PunktParameters()
    closing = _CLOSING.split()
    parameters.abbrev_types.update(_LEADING.split(), _OPEN.split(), closing)
    parameters.abbrev_break_rates.update(dict.fromkeys(closing, (1000, 1000)))
    parameters.collocations.update(product(closing, (_MONTHS + _TIMES).split()))
    for word in (*FUNCTION_WORDS, *_OPENERS.split()):
        if len(word) > 1 or word in "ai":
            parameters.add_ortho_context(word, ORTHO_BEG_LC | ORTHO_BEG_UC)
    return PunktSentenceTokenizer(parameters, include_common_abbrevs=False)


def _runs_on(before: str, after: str, capitalised: bool) -> bool:
    """Whether a sentence continues past a stop. If the sentence began with a capital, a short word
    before a lower-case word is taken for an abbreviation."""
    if capitalised and _LOWER_CASE_WORD.match(after) and _SHORT_WORD.search(before):
        return True
    return any(right.match(after) and left.search(before) for left, right in _RUNS_ON)


def _ends_within(line: str) -> Iterator[int]:
    line = _FOOTNOTE.sub(lambda mark: ")" * len(mark[0]), line)  # treat it as a closing bracket
    # The tokenizer's cost is quadratic in the stops within one word.
    line = _LONG_WORD.sub(lambda word: word[0][0].ljust(len(word[0]), "x"), line)
    first = 0
    for _, end in _tokenizer().span_tokenize(line):
        after = line[end : end + _NEAR].lstrip()
        before = line[max(0, end - _NEAR) : end]
        if after and line[end].isspace() and not _runs_on(before, after, line[first].isupper()):
            yield end
            first = end + len(line[end : end + _NEAR]) - len(after)


def sentence_cuts(text: str) -> Iterator[int]:
    """Yields the sentence boundaries from 0 to the text's length, including every line end."""
    yield 0
    for line in _LINE.finditer(text):
        if _STOP.search(line[0]):
            yield from (line.start() + end for end in _ends_within(line[0]))
        yield line.end()
