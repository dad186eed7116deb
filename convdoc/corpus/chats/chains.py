"""Reply chains: rows that name their parent message instead of a conversation, as tweets do.

A tree of replies gives one conversation for each customer in it. An expert's message belongs to the
customer whom it answers. Replies to a message that the export lacks still share its tree.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from convdoc.corpus.chats import rows
from convdoc.corpus.chats.chat import Chat, role_of
from convdoc.corpus.chats.export import Export
from convdoc.corpus.chats.ids import id_of
from convdoc.corpus.formats.fields import as_text
from convdoc.corpus.keys import flattened

_NO_PARENT = ("nan", "null", "none", "na", "n/a")


class ChainedMessage(NamedTuple):
    row: rows.Row  # its conversation_id is the message's own id
    parent: str | None
    customer: str | None  # None for an expert's message, and "" for a customer without a name


def matches(record: Mapping[str, Any], export: Export) -> bool:
    layout = export.layout(record)
    if layout.names_conversation or not layout.first.keys() >= {"message_id", "text"}:
        return False
    return "tweet_id" in record or layout.first.keys() >= {"reply_to", "role"}


def parts(record: Mapping[str, Any], export: Export) -> Iterator[tuple[str, ChainedMessage]]:
    fields = flattened(record)
    if not (layout := export.layout(fields)).used:
        export.use(layout, ("message_id", "reply_to", "author"))
    rows.checked_layout(fields, ("role", "text"), export)

    id_column, parent_column = (layout.first.get(key, "") for key in ("message_id", "reply_to"))
    if not (name := id_of(fields[id_column], id_column)):
        raise ValueError(f"the column {id_column!r} is empty")
    parent = id_of(fields.get(parent_column), parent_column)
    message = rows.message_of(fields, layout, export)
    author = (as_text(fields.get(layout.first.get("author", ""))) or "").removesuffix(".0")
    customer = author if role_of(message, export)[1] == "user" else None
    if customer is not None:
        message = message._replace(names=(*message.names, customer))
    elif layout.speaker_flag is not None:  # outbound messages come from a company account
        message = message._replace(names=())
    parent = None if parent is None or parent.lower() in _NO_PARENT else parent
    yield name, ChainedMessage(rows.row_of(fields, layout, name, message), parent, customer)


def _from_the_root(parents: Mapping[str, str | None]) -> Iterator[str]:
    """Yields each message's id once, after its parent's id. A cycle is cut where it closes."""
    seen: set[str] = set()
    for start in parents:
        path = []
        name: str | None = start
        while name and name in parents and name not in seen:
            seen.add(name)
            path.append(name)
            name = parents[name]
        yield from reversed(path)


def conversations(links: Mapping[str, tuple[str | None, str | None]]) -> Iterator[tuple[str, str]]:
    """Yields each message's id with the id of the message that represents its conversation. `links`
    maps a message's id to its parent and customer."""
    places: dict[str, tuple[str, str | None]] = {}  # the tree's root, and the customer
    first_customers: dict[str, str] = {}
    for name in _from_the_root({name: link[0] for name, link in links.items()}):
        parent, customer = links[name]
        root, above = places.get(parent or "", (parent or name, None))
        places[name] = root, above if customer is None else customer
        if customer is not None:
            first_customers.setdefault(root, customer)
    heads: dict[tuple[str, str | None], str] = {}
    for name, (root, customer) in places.items():
        owner = first_customers.get(root) if customer is None else customer
        yield name, heads.setdefault((root, owner), name)


def chat(parts: list[Any], export: Export) -> Chat:
    replies: dict[str, ChainedMessage] = {}
    for reply in parts:
        first = replies.setdefault(reply.row.conversation_id, reply)
        if first.row.message.text != reply.row.message.text:
            raise ValueError(
                "two messages of its chain have the same id; if that column names conversations, "
                "choose it with columns.conversation_id=NAME"
            )
        if first is not reply:
            export.notes["repeated messages skipped"] += 1
    depths: dict[str | None, int] = {}
    for name in _from_the_root({name: reply.parent for name, reply in replies.items()}):
        depths[name] = depths.get(replies[name].parent, 0) + 1
    ordered = [replies[name].row for name in sorted(replies, key=depths.__getitem__)]
    result = rows.chat(ordered, export)
    if replies[ordered[0].conversation_id].parent is not None:
        result.notes.append("reply chains that start with an answer to a message outside them")
    # Replies to one message are ordered by their times, but none comes before its parent.
    seconds: dict[str | None, float] = {}
    for index, row in enumerate(ordered):
        name, sent_at = row.conversation_id, export.clock.seconds(row.message.time)
        earliest = seconds.get(replies[name].parent, float("-inf"))
        seconds[name] = earliest if sent_at is None else max(sent_at, earliest)
        result.messages[index] = row.message._replace(time=None)
    order = sorted(range(len(ordered)), key=lambda n: seconds[ordered[n].conversation_id])
    result.messages = [result.messages[n] for n in order]
    return result
