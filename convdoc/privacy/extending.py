"""Extends the details that the models found only in part, such as a street without its town."""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise

from convdoc.corpus.words import FUNCTION_WORDS
from convdoc.privacy.detail import Detail, words_of

# A middle initial may stand between, as in "Ana P. Silva".
_NAME_AFTER = re.compile(r" (?:[A-Z]\.? )?([^\W\d_]{2,30})\b")
_INITIAL = re.compile(r" [^\W\d_]\.? ")
_NAME_BEFORE = re.compile(r"\b([^\W\d_]{2,30}) \Z")
_ADDRESS_AFTER = re.compile(r"(?:[\s,()]{1,4}|\. (?=\d))(\w[\w-]{0,30})\b(?![:@\d]|\.\w)")
_NUMBER_BEFORE = re.compile(r"(?<![\w.,])(\d{1,6}[a-z]?),? \Z", re.I)
_FIGURE = r"[$\u20ac\u00a3]?\d(?:[\d,.]{0,12}\d)?k?"
_FIGURE_BEFORE = re.compile(rf"(?<![\w.,]){_FIGURE}(?: \w{{1,12}}){{0,2}} \Z")
_FIGURE_AFTER = re.compile(rf"(?: \w{{1,12}}){{0,2}}? {_FIGURE}")
# What follows the tagged part of an identifier, such as "-77X" in "AB12-77X".
_IDENTIFIER_SUFFIX = re.compile(r"(?:[#!_*/-]\w{1,40}|\.\w{0,20}\d\w{0,20}){1,8}")
_STATE = re.compile(r"[A-Z]{2}")
_MAX_WORDS_AFTER_ADDRESS = 8
_LONGEST_GAP = 50  # characters between two detected parts of one address
# An address block may start with a name, and its postcode is often taken for another number.
_ADDRESS_BLOCK_KINDS = ("address", "account", "name", "phone")


def _rest_of_name(text: str, name: Detail, is_rare: Callable[[str], bool]) -> Iterator[Detail]:
    """Yields each capitalized, rare word directly before or after a name."""
    before = _NAME_BEFORE.search(text, max(0, name.start - 40), name.start)
    if before and before[1][0].isupper() and is_rare(before[1]):
        yield Detail(*before.span(1), "name")
    after = _NAME_AFTER.match(text, name.end)
    if after and after[1][0].isupper() and is_rare(after[1]):
        yield Detail(name.end + 1, after.end(), "name")


def _initials_between(text: str, details: list[Detail]) -> Iterator[Detail]:
    """Yields each middle initial between two detected names."""
    for first, second in pairwise(sorted(d for d in details if d.kind == "name")):
        if first.end < second.start and _INITIAL.fullmatch(text, first.end, second.start):
            yield Detail(first.start, second.end, "name")


def _whole_address(text: str, address: Detail, is_rare: Callable[[str], bool]) -> Detail:
    """Extends an address by the house number before it, and the town and postcode after it."""
    start, end = address.start, address.end
    if number := _NUMBER_BEFORE.search(text, max(0, start - 12), start):
        start = number.start()
    for _ in range(_MAX_WORDS_AFTER_ADDRESS):
        # A function word in capitals is a state or a province, such as "ON" or "OR".
        found = _ADDRESS_AFTER.match(text, end)
        if not found or (found[1].lower() in FUNCTION_WORDS and not _STATE.fullmatch(found[1])):
            break
        if found[1].isalpha() and found[1].islower() and not is_rare(found[1]):
            break
        end = found.end()
    return Detail(start, end, "address")


def _lines_between(text: str, details: list[Detail]) -> Iterator[Detail]:
    """Yields the undetected lines between two detected parts of a multi-line address."""
    for first, second in pairwise(sorted(d for d in details if d.kind in _ADDRESS_BLOCK_KINDS)):
        gap = text[first.end : second.start] if second.start - first.end <= _LONGEST_GAP else ""
        words, has_address_or_account = (
            words_of(gap),
            {first.kind, second.kind} & {"address", "account"},
        )
        not_prose = FUNCTION_WORDS.isdisjoint(words) and not re.search(r"[:!?]|\.\s*\n", gap)
        if "\n" in gap and words and has_address_or_account and not_prose:
            yield Detail(first.end + len(gap) - len(gap.lstrip()), second.end, "address")


def _figures_beside(text: str, private: Detail) -> Iterator[Detail]:
    """Extends a mention of a debt or an illness by the sum or the duration beside it."""
    before = _FIGURE_BEFORE.search(text, max(0, private.start - 40), private.start)
    if before:
        yield Detail(before.start(), private.end, "private")
    if after := _FIGURE_AFTER.match(text, private.end):
        yield Detail(private.start, after.end(), "private")


def extend_details(
    text: str, details: list[Detail], is_rare: Callable[[str], bool]
) -> list[Detail]:
    """Returns the details, and wider ones that cover the rest of each. They may overlap."""
    extended = [*details, *_lines_between(text, details), *_initials_between(text, details)]
    for detail in list(extended):
        if detail.kind == "name":
            extended += _rest_of_name(text, detail, is_rare)
        elif detail.kind == "address":
            extended.append(_whole_address(text, detail, is_rare))
        elif detail.kind == "private":
            extended += _figures_beside(text, detail)
        elif rest := _IDENTIFIER_SUFFIX.match(text, detail.end):
            extended.append(detail._replace(end=rest.end()))
    return extended
