"""A table with a row per message: CSV, TSV, xlsx, Parquet or JSON records."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from convdoc.corpus.cells import FormattedCell
from convdoc.corpus.chats.chat import Chat, Message, role_of
from convdoc.corpus.chats.columns import ROW, ColumnMap, ColumnsError
from convdoc.corpus.chats.export import Export
from convdoc.corpus.chats.ids import id_of
from convdoc.corpus.flags import is_private, parse_bool
from convdoc.corpus.formats.fields import as_text
from convdoc.corpus.keys import flattened, lowered
from convdoc.corpus.times import in_zone, is_time_of_day

_DOCUMENT_FIELDS = {"id", "text", "title", "domain", "clauses"}
_OPTIONAL = ("speaker_flag", "time", "zone", "turn_id", "doc_id", "domain")


class Row(NamedTuple):
    message: Message
    conversation_id: str
    doc_id: str | None
    domain: str | None


def matches(record: Mapping[str, Any], export: Export) -> bool:
    """Whether a record is a message row. A record with only a document's fields is not."""
    return export.layout(flattened(record)).known >= 2 and not record.keys() <= _DOCUMENT_FIELDS


def is_message(item: Any, export: Export) -> bool:
    """Whether something inside a record has a speaker and a text."""
    if not isinstance(item, dict):
        return False
    return export.layout(flattened(lowered(item))).first.keys() >= {"role", "text"}


def text_of(content: Any) -> str:
    """Returns a message's content as text. From a list of typed blocks, only the text is kept."""
    if type(content) is str:
        return content
    if isinstance(content, FormattedCell) and not content.exact:
        raise ValueError(
            "the message is a number in a format that convdoc cannot show, such as a fraction; "
            "make the cell text, or save the sheet as CSV"
        )
    if isinstance(content, list):
        blocks = (block.get("text") if isinstance(block, dict) else block for block in content)
        return "\n".join(filter(None, blocks))
    return str(content) if isinstance(content, str) else as_text(content) or ""


def _time(fields: Mapping[str, Any], column: Mapping[str, str]) -> Any:
    """Returns a row's time, combined with its date and zone if those have separate columns."""
    if "date" not in column and "zone" not in column and type(fields[column["time"]]) is str:
        return fields[column["time"]]
    cells = (fields.get(column.get(meaning, "")) for meaning in ("time", "date", "zone"))
    time, day, zone = (cell.value if isinstance(cell, FormattedCell) else cell for cell in cells)
    if day and time and day != time and is_time_of_day(time):
        time = f"{str(day).removesuffix(' 00:00:00')} {time}"
    return in_zone(time, zone) if time and zone else time


def message_of(fields: Mapping[str, Any], layout: ColumnMap, export: Export) -> Message:
    """Builds a Message from a record's flattened fields."""
    column = layout.first
    speaker = fields.get(column.get("role", ""))
    if isinstance(speaker, list):
        raise ValueError("the speaker should be text; choose another column with columns.role")
    if layout.speaker_flag is not None and not export.roles.knows(speaker):
        if (flag := parse_bool(fields[column["speaker_flag"]])) is None:
            raise ValueError(f"the column {column['speaker_flag']!r} should be true or false")
        speaker = "user" if flag == layout.speaker_flag else "expert"
    names: tuple[str, ...] = ()
    if layout.people:
        given = (fields[key] for key in layout.people)
        names = tuple(name for name in given if isinstance(name, str) and not name.isdecimal())
    private = layout.may_be_private and is_private(fields, export.columns)
    if time := _time(fields, column) if "time" in column else None:
        export.clock.notice(time)
    text = text_of(fields.get(column.get("text", "")))
    turn_id = as_text(fields[column["turn_id"]]) if "turn_id" in column else None
    turn_id = turn_id and turn_id.removesuffix(".0")
    return Message(speaker, text, time, names, private, turn_id, export.file_number)


def checked_layout(
    fields: Mapping[str, Any], required: tuple[str, ...], export: Export
) -> ColumnMap:
    """Returns a record's ColumnMap, which is checked and recorded on its first use."""
    layout = export.layout(fields)
    if not layout.checked:
        layout.check(required)
        export.use(layout, (*required, *_OPTIONAL))
    return layout


def row_of(fields: Mapping[str, Any], layout: ColumnMap, name: str, message: Message) -> Row:
    document, domain = (fields.get(layout.first.get(key, "")) for key in ("doc_id", "domain"))
    return Row(message, name, as_text(document), as_text(domain))


def parts(record: Mapping[str, Any], export: Export) -> Iterator[tuple[str, Row]]:
    fields = flattened(record)
    layout = checked_layout(fields, ROW, export)
    if list in map(type, fields.values()) and any(
        isinstance(value, list) and value and is_message(value[0], export)
        for value in fields.values()
    ):
        raise ColumnsError("the record holds more messages in a list")
    column = layout.first["conversation_id"]
    if not (name := id_of(fields[column], column)):
        raise ValueError("the row has no conversation id")
    if column == "dialogueid" and "folder" in fields:  # the Ubuntu corpus numbers each folder anew
        name = f"{fields['folder']}/{name}"
    message = message_of(fields, layout, export)
    if not export.schema.first_speaker:
        role_of(message, export)  # so that an error names this row
    yield name, row_of(fields, layout, name, message)


def chat(parts: list[Any], export: Export) -> Chat:
    messages, names, documents, domains = zip(*parts, strict=True)
    document, domain = (next(filter(None, column), None) for column in (documents, domains))
    return Chat(names[0], list(messages), document, domain)
