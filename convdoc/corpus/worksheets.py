"""Reads and writes the tables that people fill in by hand, such as questions and labels."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from convdoc.corpus.files import errors_at, file_records, suffix
from convdoc.corpus.keys import normalize_key
from convdoc.corpus.sheets import ALL_COLUMNS, NoHeaderError, csv_records, xlsx_records
from convdoc.corpus.words import plain_spaces
from convdoc.errors import ConvdocError
from convdoc.extras import require_extra
from convdoc.storage import StoragePath

_SHEETS = {"csv": csv_records, "tsv": csv_records, "xlsx": xlsx_records}
_XLSX_ROWS = 1_048_576
# A spreadsheet computes a CSV's cell that starts with one of these, unless an apostrophe leads.
_ACTIVE = tuple("=+-@'")


def is_sheet(file: StoragePath) -> bool:
    return suffix(file) in _SHEETS


def _text_of(cell: Any) -> str:
    text = "" if cell is None else plain_spaces(str(cell)).strip()
    return text[1:] if text.startswith("'") and text[1:].startswith(_ACTIVE) else text


def read_table(
    file: StoragePath, required: Mapping[str, Sequence[str]], optional: Sequence[str] = ()
) -> Iterator[tuple[str, dict[str, str]]]:
    """Yields each row's location and its cells by meaning. `required` maps a meaning to the names
    that its column may have. An optional column that is missing reads as empty."""
    accepted = {meaning: set(map(normalize_key, names)) for meaning, names in required.items()}

    def score(header: Sequence[str]) -> int:
        keys = set(map(normalize_key, header))
        return ALL_COLUMNS * all(keys & names for names in accepted.values())

    def cells(where: str, record: Any) -> dict[str, str]:
        items = record.items() if isinstance(record, dict) else ()
        fields = {normalize_key(str(name)): value for name, value in items}
        found = {name: fields.get(normalize_key(name)) for name in optional}
        for meaning, names in accepted.items():
            if len(given := names & fields.keys()) != 1:
                raise ConvdocError(f"{where}: it needs exactly one `{meaning}` field")
            found[meaning] = fields[given.pop()]
        if nested := [name for name, value in found.items() if isinstance(value, list | dict)]:
            raise ConvdocError(f"{where}: its {nested[0]} must be text")
        return {name: _text_of(value) for name, value in found.items()}

    records = _SHEETS[suffix(file)](file, score) if is_sheet(file) else file_records(file)
    try:
        with errors_at(file):
            # A record is None for a workbook's sheet without the columns.
            yield from ((where, cells(where, row)) for where, row in records if row is not None)
    except NoHeaderError:
        raise ConvdocError(f"{file} needs a header with {' and '.join(required)}") from None


def _write_xlsx(stream: Any, rows: Iterable[Sequence[Any]]) -> None:
    require_extra("xlsx")
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    def as_cell(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(" ", value))
        cell.data_type, cell.number_format = "s", "@"  # text, also if it starts with "="
        return cell

    book, content = Workbook(write_only=True), io.BytesIO()
    sheet = book.create_sheet()
    for number, row in enumerate(rows, 1):
        if number > _XLSX_ROWS:
            raise ConvdocError(f"a sheet holds at most {_XLSX_ROWS:,} rows; write a CSV file")
        sheet.append(list(map(as_cell, row)))
    book.save(content)
    stream.write(content.getbuffer())


def _inert(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(_ACTIVE) else value


def write_table(file: StoragePath, rows: Iterable[Sequence[Any]]) -> None:
    """Writes a CSV, TSV or xlsx file, in which no text becomes a formula."""
    with file.create() as stream:
        if suffix(file) == "xlsx":
            _write_xlsx(stream, rows)
            return
        # Excel needs the byte order mark to read UTF-8. Quoting every text keeps a spreadsheet that
        # splits on semicolons from starting a cell in the middle of one.
        with io.TextIOWrapper(stream, "utf-8-sig", newline="") as text:
            separator = "\t" if suffix(file) == "tsv" else ","
            writer = csv.writer(text, delimiter=separator, quoting=csv.QUOTE_NONNUMERIC)
            writer.writerows(map(_inert, row) for row in rows)
