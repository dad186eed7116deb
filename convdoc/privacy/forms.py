"""Finds the details that have a fixed form: mail addresses, links, and numbers of all kinds.

Account numbers have no fixed form, so any long number in a user's message is a detail, unless it is
an amount, a date or a version. The phonenumbers and stdnum libraries then decide its kind. A number
in an expert's message is more often the company's, so it is a detail only if it has eight digits in
a row, looks like a phone number, or follows a word such as "order".
"""

import ipaddress
import re
from collections.abc import Iterator
from contextlib import suppress

import phonenumbers
from stdnum import iban, isbn, luhn

from convdoc.corpus.records import Utterance
from convdoc.privacy.detail import Detail, Kind

_REGIONS = ("US", "GB")  # for numbers without a country code; others are masked as accounts
_LONG_DIGITS, _PHONE_DIGITS = 7, 10  # digits
_EMAIL = re.compile(r"(?<![\w.+-])[\w.+'-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){1,6}")
_SPELLED_EMAIL = re.compile(
    r"(?<![\w.-])[\w.-]{1,64}(?: (?:dot|underscore) \w{1,30}){0,3} ?[(\[ ]at[)\] ] ?[\w-]{1,63}"
    r"(?: ?[(\[ ]dot[)\] ] ?\w{2,30}){1,3}",
    re.I,
)
_IBAN = re.compile(r"\b[A-Z]{2}\d\d(?: ?[A-Z\d]{4}){2,7}(?: ?[A-Z\d]{1,3}\b)?", re.I)
_GROUPS = re.compile(
    r"(?<![\w+])\+?\(?\d+(?:(?:\) ?-? ?| ?\(| ?[-\u2013] ?|[ ./\u00a0])\d+){0,9}\b"
)
_CODE = re.compile(r"(?<![\w-])[\w-]{3,40}(?![\w-])")
_CARD = re.compile(r"\b\d{4}(?:\s{1,3}\d{4}){3}\b")
_LINK = re.compile(r"(?:https?://|www\.)[^\s<>\"]*[^\s<>\".,;:!?)]")
_TOKEN = re.compile(
    r"@|%40|\d{7}|[/=](?=[A-Za-z]{0,40}\d)[A-Za-z\d]{16}|token=|[\da-f]{4}-[\da-f]{12}"
)
_HELP_PAGE = re.compile(r"/(?:articles?|docs|faqs?|hc|help|kb)/[^?]*$", re.I)
_HANDLE = re.compile(r"(?<![\w@.])@\w(?:[\w.]{0,40}\w)?")
_IP = re.compile(
    r"(?<![\w.:])(?:\d{1,3}(?:\.\d{1,3}){3}|[\da-f]{0,4}(?::[\da-f]{0,4}){2,7})(?![\w:]|\.\d)", re.I
)
_LOCAL_NETWORKS = [
    ipaddress.ip_network(name)
    for name in ("10.0.0.0/8", "127.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "255.0.0.0/8")
]
_MAC = re.compile(r"\b[\da-f]{2}([:-])(?:[\da-f]{2}\1){4}[\da-f]{2}\b", re.I)
_DIGIT = r"(?:zero|oh|one|two|three|four|five|six|seven|eight|nine|double|triple)\b"
_SPELLED = re.compile(rf"\b{_DIGIT}(?:[ ,-]{{1,3}}{_DIGIT}){{5,}}|\b[a-z](?:-[a-z]\b){{3,}}", re.I)
# Error codes, Windows updates, versions and dimensions.
_TECHNICAL = re.compile(
    r"\b(?:0x[\da-f]{2,8}|KB\d{6,7}|(?:v|version |firmware |build )\d{1,4}(?:\.\d{1,6}){1,4}"
    r"|\d{1,4}(?: ?x ?\d{1,4}){1,2}(?:[cm]m)?)\b",
    re.I,
)
_ISBN = re.compile(r"\b97[89](?:-?\d){10}\b")
_DATE = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:19|20)\d\d|(?:19|20)\d\d"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_FULL_DATE = re.compile(
    rf"\b(?:\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}"
    rf"|(?:{_DAY}(?: of)?[ -]?{_MONTH}|{_MONTH} (?:the )?{_DAY})(?:,?[ -]?\d{{4}})?)\b",
    re.I,
)
_BIRTH = re.compile(r"\b(?:born|birth ?(?:date|day)|date of birth|d\.?o\.?b)\b", re.I)
_ASKS_BIRTH = re.compile(r"\b(?:date of birth|birth ?date|d\.?o\.?b|when were you born)\b", re.I)
_CUTOFF_WORD = re.compile(r"\b(?:before|after|between|since|and|through|than|by|until) $", re.I)
_TIME = r"(?:[01]?\d|2[0-4])(?:\.[0-5]\d)?"
_HARMLESS_NUMBER = re.compile(
    rf"(?:{_DATE})(?: ?[-\u2013/ ] ?(?:{_DATE}|{_TIME})){{0,3}}|\d\d? (?:19|20)\d\d"
    rf"|{_TIME} ?[-\u2013] ?{_TIME}|\d{{5}} ?- ?\d{{4}}|\d{{1,3}}(?:\.000)+"
)
_MONEY_BEFORE = re.compile(r"(?:[$\u20ac\u00a3\u00a5]|\b(?:usd|eur|gbp)) ?$", re.I)
_UNIT_AFTER = re.compile(
    r" ?(?:[%\u20ac]|,\d|(?:dollar|euro|pound|usd|eur|gbp|point|mile|day|hour|lb|km|[kmg]b)s?\b)",
    re.I,
)
_CUE_WORDS = (
    r"acc(?:oun)?t|order|member(?:ship)?|policy|customer|ref(?:erence)?|ticket|case|invoice|claim|"
    r"card|visa|mastercard|amex|licen[cs]e|passport|ssn|pin|cv[vc]|security code|ending|ends|"
    r"last (?:four|4)|tracking|serial|booking|confirmation"
)
_CUE = re.compile(
    rf"(?:\b(?:{_CUE_WORDS})\b(?:[ :#.,'*]+(?:number|no|num|id|code|is|s|was|are|in|with|digits)\b)"
    r"{0,4}[ :#.*]*|#)$",
    re.I,
)
_ASKS_NUMBER = re.compile(
    rf"\b(?:{_CUE_WORDS})\b[^.?!]{{0,20}}\b(?:number|id|code|digits)\b|last (?:four|4)", re.I
)


def _phones(text: str) -> Iterator[phonenumbers.PhoneNumber]:
    """Yields the text parsed as a phone number, for each region in which it parses."""
    for region in _REGIONS:
        with suppress(phonenumbers.NumberParseException):
            yield phonenumbers.parse(text, region)


def is_toll_free(text: str) -> bool:
    free = phonenumbers.PhoneNumberType.TOLL_FREE
    return any(phonenumbers.number_type(number) == free for number in _phones(text))


def _kind(text: str, digits: str) -> Kind:
    """Classifies a long number as a card, phone or account number."""
    if 13 <= len(digits) <= 19 and luhn.is_valid(digits) and text[0] != "+":
        return "card"
    if re.fullmatch(r"\d{3}-\d\d-\d{4}", text):  # a social security number
        return "account"
    valid = phonenumbers.is_valid_number if text == digits else phonenumbers.is_possible_number
    return "phone" if any(map(valid, _phones(text))) else "account"


def _birthdays(text: str, turn_before: str) -> Iterator[re.Match[str]]:
    """Yields dates of birth, but not cut-off dates such as "born after 1 May 1960"."""
    for found in _FULL_DATE.finditer(text):
        before = text[max(0, found.start() - 40) : found.start()]
        cued = _BIRTH.search(re.split(r"[.?!] [A-Z]", before)[-1]) or _ASKS_BIRTH.search(
            turn_before
        )
        if cued and not _CUTOFF_WORD.search(before):
            yield found


def _network_addresses(text: str, by_user: bool) -> Iterator[tuple[re.Match[str], Kind | None]]:
    """Yields MAC addresses and a user's IP addresses as details, and local IP addresses as harmless
    (None). Other IP addresses from an expert are skipped: they may be company servers."""
    yield from ((found, "account") for found in _MAC.finditer(text))
    for found in _IP.finditer(text):
        with suppress(ValueError):
            address = ipaddress.ip_address(found[0])
            if any(address in network for network in _LOCAL_NETWORKS):
                yield found, None
            elif by_user:
                yield found, "account"


def _numbers(text: str, before: str, by_user: bool) -> Iterator[tuple[re.Match[str], Kind]]:
    """Yields the numbers and codes that are long enough, follow a cue, or were asked for."""
    asked = by_user and bool(_ASKS_NUMBER.search(before))
    codes = [found for found in _CODE.finditer(text) if re.search(r"\d", found[0])]
    lettered = [found for found in codes if re.search(r"[^\W\d]", found[0])]
    for found in (*lettered, *number_groups(text), *codes):
        digits = re.sub(r"\D", "", found[0])
        if len(digits) < 3 or is_amount(text, *found.span()):
            continue
        cue = _CUE.search(text[max(0, found.start() - 60) : found.start()])
        if cue and re.fullmatch(r"\w+ in ", cue[0]) and not cue[0].lower().startswith("end"):
            cue = None  # "I opened the account in 2019"
        if _HARMLESS_NUMBER.fullmatch(found[0]) and not (cue and not re.search(r"[./]", found[0])):
            continue
        is_quantity = not by_user and cue and cue[0].strip().isalpha() and len(digits) < 5
        long_enough = len(digits) > 3 or (cue and re.match("(?i)cv|sec", cue[0]))
        cued = asked or (cue and long_enough and not is_quantity)  # as in "you can order 1000"
        unbroken = re.search(rf"\d{{{_LONG_DIGITS + 1}}}", found[0])
        if found.re is _GROUPS and len(digits) >= _LONG_DIGITS:
            kind = "account" if cue and len(digits) < 13 else _kind(found[0], digits)
            phone_like = len(digits) >= _PHONE_DIGITS or found[0].startswith(("+", "0"))
            is_dotted = found[0].count(".") > 2  # a server's address or a version
            if by_user or ((cued or unbroken or phone_like) and not is_dotted):
                yield found, kind
        elif cued or unbroken or (by_user and len(digits) >= _LONG_DIGITS - 1):
            yield found, "account"


def _candidates(message: Utterance, before: str) -> Iterator[tuple[re.Match[str], Kind | None]]:
    """Yields matches and their kinds, the most reliable first. None marks a harmless span."""
    text, by_user = message["text"], message["role"] == "user"
    for found in _LINK.finditer(text):
        if _TOKEN.search(found[0]):
            yield found, None if _HELP_PAGE.search(found[0]) else "link"
    if "@" in text:
        yield from ((found, "email") for found in _EMAIL.finditer(text))
        yield from ((found, "handle") for found in _HANDLE.finditer(text))
    if "dot" in text.lower():
        yield from ((found, "email") for found in _SPELLED_EMAIL.finditer(text))
    yield from ((found, "account") for found in _SPELLED.finditer(text))
    if not re.search(r"\d", text):
        return
    yield from ((found, None) for found in _TECHNICAL.finditer(text))
    yield from ((found, None) for found in _ISBN.finditer(text) if isbn.is_valid(found[0]))
    yield from _network_addresses(text, by_user)
    yield from ((found, "account") for found in _IBAN.finditer(text) if iban.is_valid(found[0]))
    yield from ((f, "card") for f in _CARD.finditer(text) if luhn.is_valid("".join(f[0].split())))
    yield from ((found, "date") for found in _birthdays(text, before))
    yield from _numbers(text, before, by_user)


def fixed_forms(message: Utterance, before: str = "") -> tuple[list[Detail], list[tuple[int, int]]]:
    """Returns the message's details, and the harmless spans that only look like details.

    `before` is the text of the previous turn, which may have asked for a number.
    """
    taken, personal, harmless = bytearray(len(message["text"])), [], []
    for found, kind in _candidates(message, before[-400:]):
        start, end = found.span()
        if not any(taken[start:end]):
            taken[start:end] = b"\1" * (end - start)
            if kind:
                personal.append(Detail(start, end, kind))
            else:
                harmless.append((start, end))
    return sorted(personal), harmless


def mentions_birth(text: str) -> bool:
    return bool(_BIRTH.search(text))


def number_groups(text: str) -> Iterator[re.Match[str]]:
    """Finds numbers, including the spaces, dashes and brackets between their digits."""
    return _GROUPS.finditer(text)


def is_amount(text: str, start: int, end: int) -> bool:
    """Whether the number has a currency or a unit. Nine digits in a row are never an amount."""
    if re.search(r"\d{9}", text[start:end]):
        return False
    short = sum(map(str.isdecimal, text[start:end])) < _PHONE_DIGITS
    before = text[max(0, start - 5) : start]
    return bool(_MONEY_BEFORE.search(before) or (short and _UNIT_AFTER.match(text, end)))
