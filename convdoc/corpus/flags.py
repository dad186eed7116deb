"""Distinguishes private notes from public messages, for every format.

A field is a flag if its name is a word such as `private` plus only filler words, so `Is internal
note?` is a flag and `private_ip` is not. A message is private if any of its flags says so.
"""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal

from convdoc.config import ColumnsConfig
from convdoc.corpus.keys import flattened, normalize_key
from convdoc.corpus.quoting import field_name

# private, public: a boolean, such as `is_internal` or `public`. Any other value is an error.
# visibility: names an audience, such as "staff" or "everyone". An unknown audience is an error.
# hints: fields such as `note` or `published`, which may hold other data that is then ignored.
# type, channel: general fields, which count only with a value such as "note".
_Kind = Literal["private", "public", "visibility", "private hint", "public hint", "type", "channel"]

_TRUE = "true t yes y 1 x on checked ja j wahr oui o vrai si sim s verdadero vero waar tak да 是"
_FALSE = "false f no n 0 off unchecked nein falsch non faux nao falso nee onwaar nie нет 否"
_TRUTH = dict.fromkeys(_TRUE.split(), True) | dict.fromkeys(_FALSE.split(), False)
# These are looked up before normalization, which would destroy them. Access writes -1 for true.
_RAW_BOOLEANS = dict.fromkeys(("✓", "✔", "☑", "✅", "-1", "1.0", "1,0", "1.00", "1,00"), True)
_RAW_BOOLEANS |= dict.fromkeys(("☐", "0.0", "0,0", "0.00", "0,00"), False)
_EMPTY = {"", "null", "none", "nan", "na", "nil"}

# The patterns are matched against normalize_key(), which has no case, accents or separators.
_STAFF = "(?:agent|staff|admin|team|teammate|employee|operator)s?"
_CUSTOMER = "(?:customer|client|enduser|user|requester|contact|portal|kunde)[sn]?"
_NOTE = "note|notiz|nota|notitie|worknote|sidenote"
_PRIVATE = (
    "priv(?:at[eoa]?|ee?)?|privad[oa]|intern(?:al(?:ly)?|[eoa]r?)?|confidential|vertraulich|hidden"
    f"|hide|whisper|{_STAFF}only|only(?:for|to)?{_STAFF}|(?:not|non|nicht)(?:public|offentlich)"
    f"|{_STAFF}note|worknote|invisible|notvisible"
)
_PUBLIC = (
    "public(?:ly|[oa])?|publique|pubblico|o?e?ffentlich(?:er?)?|openbaar|visible|sichtbar"
    f"|(?:shown?|shared?|sent)(?:to|with|in){_CUSTOMER}|{_CUSTOMER}(?:facing|cansee)"
)
# Fillers include the affixes of databases and helpdesks: _fl, _ind, sd_, cf_ and __c.
_FILLER = (
    "(?:is|ist|es|est|was|this|an?|as|marked|mark|flag(?:ged)?|fl|ind|only|use|yn|yesno|truefalse"
    f"|tf|bool|{_NOTE}|message|msg|comment(?:aire|ario)?|kommentar|nachricht|reply|post|entry"
    f"|remark|memo|status|visibility|visible|(?:to|from|for|fur|in|on|by)(?:{_CUSTOMER}|{_STAFF})"
    f"|(?:{_STAFF}|ticket)(?=[a-z])|{_CUSTOMER}(?=visib)|meta(?:data)?|jsd|sd|cf|custom|field|c|\\d)"
)
_FIELD_NAME_PATTERNS: dict[_Kind, str] = {
    "private hint": f"(?:{_NOTE}|{_STAFF}note)s?|(?:private|internal)(?:notes|comments|status)"
    "|secret|restricted",
    "private": f"{_FILLER}*(?:{_PRIVATE}){_FILLER}*|is(?:an?)?(?:{_NOTE})|(?:{_NOTE})flag",
    "public hint": "(?:is)?(?:published|external)",
    "public": f"(?!.*visible(?:to|for|by){_STAFF}){_FILLER}*(?:{_PUBLIC}){_FILLER}*",
    "visibility": f"{_FILLER}*(?:visibility|sichtbarkeit|visibilite|visibilidad|privacy|visibleto"
    f"|public(?:or)?(?:private|internal)|(?:private|internal)(?:or)?(?:public|external))"
    "(?:level|type)?",
    "type": "(?:message|msg|part|comment|note|reply|entry|event|post|thread|content|activity|sub)?"
    "(?:type?|kind)|audience|scope|access(?:level)?|mode|element|tags?|labels?|flags?|direction",
    "channel": "channel|source|category|status|action",
}
_PATTERNS = {kind: re.compile(pattern) for kind, pattern in _FIELD_NAME_PATTERNS.items()}
_PRIVATE_VALUE = re.compile(
    f"{_FILLER}*(?:{_PRIVATE}|{_NOTE})s?{_FILLER}*|noteand[a-z]+|restricted"
)
_STAFF_VALUE = re.compile(f"(?!.*(?:{_CUSTOMER}|public)).*{_STAFF}")  # as in "All agents"
_PUBLIC_VALUE = re.compile(
    f"{_FILLER}*(?:{_PUBLIC}|extern(?:al|[eo])?|all|alle|everyone|everybody|published|normal"
    f"|default|shared|(?:all)?{_CUSTOMER}){_FILLER}*"
)
_NOTE_VALUE = re.compile(f"(?:{_PRIVATE})?(?:{_NOTE})s?|(?:private|internal)comment")
# A flag nested under one of these keys describes that person or object, not the message.
_OTHER_THING = re.compile(
    f"{_CUSTOMER}|{_STAFF}|author|sender|from|to|actor|assignee|assignedto|createdby|owner|via"
    "|attachments?|file|conversation|channel|inbox|organi[sz]ation|account|group|eventdetails"
)
JSON_CELLS = ("metadata", "meta")  # a table holds these objects as JSON in a cell
_LONGEST = 48  # characters of a flag's name or value, which bounds the patterns' backtracking


def parse_bool(value: object) -> bool | None:
    """Parses a value such as "yes" or "0" as a boolean. Returns None if it is neither."""
    text = str(value).strip()
    return (
        _RAW_BOOLEANS[text] if text in _RAW_BOOLEANS else _TRUTH.get(normalize_key(text[:_LONGEST]))
    )


def _kind(name: str) -> _Kind | None:
    """Returns the kind of flag that a field's name indicates, or None if it is not a flag."""
    *parents, leaf = map(normalize_key, name.rstrip(".").split("."))
    if len(leaf) > _LONGEST or any(map(_OTHER_THING.fullmatch, parents)):
        return None
    if parents and leaf in ("value", "name"):  # as in {"visibility": {"value": "Staff"}}
        leaf = parents[-1][:_LONGEST]
    if _PATTERNS["visibility"].fullmatch(leaf):
        return "visibility"
    return next((kind for kind, pattern in _PATTERNS.items() if pattern.fullmatch(leaf)), None)


@lru_cache(maxsize=1024)
def flag_fields(
    header: tuple[str, ...], private: str | None = None, public: str | None = None
) -> dict[str, _Kind]:
    """Returns the fields that may mark a private note, each with its kind. `private` and `public`
    are field names from the settings."""
    given: dict[str, _Kind] = {
        normalize_key(private or ""): "private",
        normalize_key(public or ""): "public",
    }
    given.pop("", None)
    kinds = ((name, given.get(normalize_key(name)) or _kind(name)) for name in header)
    return {name: kind for name, kind in kinds if kind}


@lru_cache(maxsize=1024)
def _says_private(kind: _Kind, name: str, value: str) -> bool | None:
    """Whether one flag's value marks a message as private. None for an empty public flag."""
    word, flag = normalize_key(value), parse_bool(value)
    if kind == "channel":
        return bool(_NOTE_VALUE.fullmatch(word))
    if kind == "type":
        return bool(_PRIVATE_VALUE.fullmatch(word))
    if flag is not None:
        if kind != "visibility":
            return flag if kind.startswith("private") else not flag
        if "privacy" in name or name.endswith("visibility"):
            return flag if "privacy" in name else not flag
    # An unknown symbol also normalizes to "", but is not an empty cell.
    if word in _EMPTY and (word or value.strip() in ("", "-")):
        return None if kind == "public" else False
    if _PRIVATE_VALUE.fullmatch(word) or (kind == "visibility" and _STAFF_VALUE.fullmatch(word)):
        return True
    if _PUBLIC_VALUE.fullmatch(word) or kind.endswith("hint"):
        return False
    raise ValueError(
        f"the column {field_name(name)!r} marks private notes, and its value is neither true nor "
        "false; correct the value, or rename the column if it means something else"
    )


def is_private(message: Mapping[str, Any], columns: ColumnsConfig) -> bool | None:
    """Whether a message is a private note. Returns None if that is unknown, because a flag for
    public messages is empty and no other flag says private."""
    fields = flattened(message)
    for name in JSON_CELLS:
        if isinstance(cell := fields.get(name), str) and cell.startswith("{"):
            with suppress(json.JSONDecodeError, RecursionError):
                fields = fields | flattened({name: json.loads(cell)})
    verdicts: set[bool | None] = set()
    for name, kind in flag_fields(tuple(fields), columns.private, columns.public).items():
        value = fields[name]
        if value is not None:
            items = value if isinstance(value, list) else [value]
            verdicts.update(_says_private(kind, name, str(item)[:_LONGEST]) for item in items)
    if True in verdicts:
        return True
    return None if None in verdicts else False


def speaker_or_note(speaker: object, private: bool | None, is_expert: bool) -> object:
    """Returns "note" for a private message, and otherwise the speaker."""
    if private is None and is_expert:
        raise ValueError(
            "the column that marks public messages is empty for an expert's message, which may "
            "be a private note; fill it with true or false"
        )
    return "note" if private else speaker
