"""Formats an xlsx cell as a spreadsheet displays it: 5% and not 0.05, 00420 and not 420."""

import re
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any

_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|AM/PM|General|([ymdhs])\1*|.', re.I | re.S)
_CONTROL = re.compile("_x(000[9AD])_")  # how a workbook stores a tab or a line's end
_DIGITS = ("0", "#", "?")
_REGIONAL = {"mm-dd-yy": "yyyy-mm-dd", "m/d/yy h:mm": "yyyy-mm-dd hh:mm"}  # shown by locale
_DATE_CODES = {"yy": "%y", "yyyy": "%Y", "mmm": "%b", "mmmm": "%B", "ddd": "%a", "dddd": "%A"}


class FormattedCell(str):
    """A cell's displayed text. `value` is the raw value, and `exact` is whether its number format
    is supported."""

    value: Any
    exact: bool


def _literal(token: str) -> str:
    if token.startswith("["):  # a currency, as in [$€-407], or else a colour
        return token[2:-1].partition("-")[0] if token.startswith("[$") else ""
    return "" if token[0] in "_*" else token.strip('"').removeprefix("\\")


def _format_number(value: float, sections: list[list[str]]) -> str | None:
    """Formats a number with an Excel number format. Returns None if the format is unsupported."""
    section = 1 if value < 0 and len(sections) > 1 else 2 if value == 0 and len(sections) > 2 else 0
    tokens, sign = sections[section], "-" if value < 0 and not section else ""
    digit_indices = [n for n, token in enumerate(tokens) if token in _DIGITS]
    if any(token in ("/", "E", "e") or token[:2] in ("[<", "[>", "[=") for token in tokens):
        return None
    if not digit_indices:
        plain = f"{abs(value):.15g}"
        return sign + "".join(
            plain if t.lower() in ("general", "@") else _literal(t) for t in tokens
        )
    before, body, after = (
        tokens[: digit_indices[0]],
        tokens[digit_indices[0] : digit_indices[-1] + 1],
        tokens[digit_indices[-1] + 1 :],
    )
    if after[:1] == [","] or before[-1:] == ["."]:
        return None
    whole, _, fraction = "".join(t if len(t) == 1 else _literal(t) for t in body).partition(".")
    number = Decimal(repr(abs(value))) * 100 ** tokens.count("%")
    number = number.quantize(Decimal(10) ** -len(fraction), ROUND_HALF_UP, Context(prec=999))
    digits, _, decimals = f"{number:f}".partition(".")
    digits = digits.zfill(whole.count("0"))
    decimals = decimals.rstrip("0").ljust(fraction.count("0"), "0")
    if set(whole) - {*_DIGITS, ","}:  # a mask, as for phone numbers, is filled from the right
        rest = list(digits)
        filled = [(rest.pop() if rest else "") if c in _DIGITS else c for c in reversed(whole)]
        digits = "".join([*rest, *reversed(filled)])
    elif "," in whole:
        digits = f"{int(digits):,}"
    shown = f"{digits}.{decimals}" if decimals else digits
    return "".join([sign, *map(_literal, before), shown, *map(_literal, after)])


def _format_datetime(value: date | time, tokens: list[str]) -> str:
    """Formats a date or a time with the tokens of an Excel number format."""
    if isinstance(value, time):
        value = datetime.combine(date(1900, 1, 1), value)
    moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    codes = [token.lower() for token in tokens]
    units = "".join(code[0] for code in codes if code[0] in "ymdhs")
    hour = (moment.hour % 12 or 12) if "am/pm" in codes else moment.hour
    numbers = {"m": moment.month, "d": moment.day, "h": hour, "s": moment.second}
    shown, unit = [], 0
    for token, code in zip(tokens, codes, strict=True):
        if code in _DATE_CODES or code == "am/pm":
            shown.append(moment.strftime(_DATE_CODES.get(code, "%p")))
        elif code[0] in numbers:
            is_minute = code[0] == "m" and (units[:unit].endswith("h") or units[unit:][:2] == "ms")
            shown.append(str(moment.minute if is_minute else numbers[code[0]]).zfill(len(code)))
        else:
            shown.append("" if token == "@" else _literal(token))
        unit += code[0] in "ymdhs"
    return "".join(shown)


def as_shown(value: Any, number_format: str | None) -> Any:
    """A formatted number or date becomes text, and other values stay as they are."""
    if isinstance(value, str):
        return _CONTROL.sub(lambda code: chr(int(code[1], 16)), value)
    if isinstance(value, bool):
        return value
    if isinstance(value, int | float) and number_format in (None, "General", "@", "0"):
        if abs(value) >= 1e15:  # a sheet keeps 15 digits; id_of rejects a float this large
            return float(value)
        if number_format != "0" or isinstance(value, int):
            return value if isinstance(value, int) else float(f"{value:.15g}")
    sections: list[list[str]] = [[]]
    for token in _TOKEN.finditer(_REGIONAL.get(number_format or "", number_format or "General")):
        if token[0] == ";":
            sections.append([])
        else:
            sections[-1].append(token[0])
    text: str | None
    if isinstance(value, timedelta):
        text = None
    elif isinstance(value, date | time):
        text = _format_datetime(value, sections[0])
    else:
        text = _format_number(value, sections)
    cell = FormattedCell((str(value) if text is None else text).strip())
    cell.value, cell.exact = value, text is not None
    return cell
