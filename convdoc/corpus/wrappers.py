"""Finds the records in parsed JSON, under wrappers such as {"version": 2, "data": [...]}."""

from collections.abc import Iterator
from typing import Any

from convdoc.corpus.chats import chat_format, rows
from convdoc.corpus.chats.export import Export
from convdoc.corpus.chats.suggest import message_lists
from convdoc.corpus.formats import FORMATS
from convdoc.corpus.formats.fields import PAGING, normalize_record
from convdoc.corpus.keys import flattened, lowered

_MAX_NESTING = 8  # of the objects that wrap a JSON file's records; Doc2Dial has 3
_IDS = {"conversation_id", "message_id"}
_WRAPPERS = {"data", "rows", "records", "results", "items", "payload", "tickets", "conversations"}


def _is_record(node: Any, export: Export) -> bool:
    if not isinstance(node, dict):
        return False
    fields = normalize_record(node)
    return any(f.matches(fields) for f in FORMATS) or bool(chat_format(lowered(node), export))


def _is_loose_message(item: Any, export: Export) -> bool:
    """Whether an item is a message that does not say which conversation it belongs to."""
    if not rows.is_message(item, export):
        return False
    layout = export.layout(flattened(lowered(item)))
    return not layout.names_conversation and "reply_to" not in layout.first


def _stands_alone(item: Any, export: Export) -> bool:
    """Whether a list item is a complete record. A text without any id is not."""
    if not _is_record(item, export) or _is_loose_message(item, export):
        return False
    fields = lowered(item)
    return "text" not in fields or bool(export.layout(fields).first.keys() & _IDS)


def _is_conversation(node: dict[str, Any], export: Export) -> bool:
    """Whether an object in an unknown format is a single conversation and not a wrapper."""
    has_id = any(
        isinstance(value, str | int) and "conversation_id" in export.layout({key: None}).first
        for key, value in lowered(node).items()
        if not isinstance(value, dict | list)
    )
    found = [
        candidate.path
        for candidate in message_lists(node, export, into_lists=False)
        if not _stands_alone(candidate.first, export)
        if not isinstance(candidate.first, dict) or not any(message_lists(candidate.first, export))
    ]
    if has_id or len({path[0] for path in found}) != 1:
        return has_id and bool(found)
    return found[0][-1].lower() not in _WRAPPERS


def _keyed(key: str, value: Any, export: Export) -> Any:
    """Uses the key in {"c17": ...} as the id of a conversation that has no id of its own."""
    name = {"id": key} if any(map(str.isdecimal, key)) else {}
    if isinstance(value, list) and value and key.lower() not in _WRAPPERS:
        if not _is_loose_message(value[0], export):
            return value
        ids = [str(item["id"]) for item in value if isinstance(item, dict) and "id" in item]
        return name | {"messages": value} if len(ids) == len(set(ids)) else value
    if name and isinstance(value, dict):
        has_id = "conversation_id" in export.layout(fields := lowered(value)).first
        return name | value if not has_id and chat_format(fields, export) else value
    return value


def unwrap(node: Any, export: Export, depth: int = 0) -> Iterator[Any]:
    """Yields the records in a JSON value, descending through the objects that wrap them."""
    if depth > _MAX_NESTING:
        raise ValueError(f"its records lie more than {_MAX_NESTING} objects deep")
    if isinstance(node, list):
        for item in node:
            yield from unwrap_record(item, export, depth)
        return
    if not isinstance(node, dict) or _is_record(node, export) or _is_conversation(node, export):
        yield from unwrap_record(node, export, depth)
        return
    inner = {key: value for key, value in node.items() if isinstance(value, dict | list)}
    lists = [value for value in inner.values() if isinstance(value, list)]
    holds_records = any(value and _is_record(value[0], export) for value in lists)
    if len(inner) < len(node) and (depth or not inner) and not holds_records:
        yield node  # this is not a wrapper but a record in an unknown format
        return
    for key, value in inner.items():
        found = unwrap(_keyed(key, value, export), export, depth + 1)
        if lists and isinstance(value, dict):  # pagination data, unless it holds records too
            found = (
                record
                for record in found
                if _is_record(record, export) or _holds_messages(record, export)
            )
        yield from found


def _holds_messages(node: Any, export: Export) -> bool:
    return isinstance(node, dict) and any(found.role for found in message_lists(node, export))


def unwrap_record(node: Any, export: Export, depth: int = 0) -> Iterator[Any]:
    """Yields a JSONL line or a list item as a record, or its records if it is an API response."""
    if isinstance(node, list) and node and rows.is_message(node[0], export):
        yield from [{"messages": node}] if _is_loose_message(node[0], export) else node
        return
    if not isinstance(node, dict) or not {dict, list} & set(map(type, node.values())):
        yield node
        return
    fields = lowered(node)
    step = next(
        (s for s in (export.columns.messages or "").lower().split(".")[:-1] if s in fields), ""
    )
    if step and not chat_format(fields, export) and depth < _MAX_NESTING:
        yield from unwrap(fields[step], export, depth + 1)  # the path leads through a list
    elif fields.keys() <= PAGING | _WRAPPERS and not _is_record(node, export):
        for key in (key for key in fields if key in _WRAPPERS):
            yield from unwrap(fields[key], export, depth + 1)
    else:
        yield node
