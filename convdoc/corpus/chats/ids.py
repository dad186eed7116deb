"""Rejects ids that a spreadsheet has rounded, since they would merge unrelated conversations."""

import re

from convdoc.corpus.cells import FormattedCell
from convdoc.corpus.formats.fields import as_text

_SCIENTIFIC = re.compile(r"\d(?:[.,]\d+[eE]\+?|[eE]\+)\d+")
_KEPT_DIGITS = 15  # the significant digits that a spreadsheet keeps
_ROUNDED = (
    "a spreadsheet has rounded {}, so different conversations may share one; "
    "export again, and keep that column as text"
)


def id_of(value: object, column: str) -> str | None:
    """Returns an id as text, so that 7 and 7.0 are the same id. Raises if the id was rounded."""
    if isinstance(value, FormattedCell) and (not value.exact or len(value) > _KEPT_DIGITS):
        value = float(value.value) if isinstance(value.value, int) else value.value
    name = as_text(value)
    too_large = isinstance(value, float) and abs(value) >= 10**_KEPT_DIGITS
    if too_large or (name and _SCIENTIFIC.fullmatch(name)):
        raise ValueError(_ROUNDED.format(f"the id in the column {column!r}"))
    return name[:-2] if name and name.endswith(".0") and name[:-2].isdecimal() else name


def check_digits(ids: list[str]) -> None:
    """Raises if an export's long ids look rounded to 15 digits.

    A rounded id has only zeros after its 15th digit. One id may end that way by chance, so all long
    ids must do so, with at least three such zeros in total.
    """
    long = [name for name in ids if len(name) > _KEPT_DIGITS and name.isdecimal()]
    tails = "".join(name[_KEPT_DIGITS:] for name in long)
    are_sequential = all(name[_KEPT_DIGITS - 3 : _KEPT_DIGITS] == "000" for name in long)
    if len(tails) >= 3 and not tails.strip("0") and not are_sequential:
        raise ValueError(_ROUNDED.format("the conversations' ids to 15 digits"))
