"""Reads CSV, TSV and xlsx files, allowing for various separators, title rows and empty rows."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

from convdoc.corpus.cells import as_shown
from convdoc.corpus.formats.fields import MAX_DOCUMENT_CHARACTERS
from convdoc.corpus.quoting import field_name
from convdoc.corpus.roles import is_role
from convdoc.errors import ConvdocError
from convdoc.extras import require_extra
from convdoc.storage import StoragePath

Records = Iterator[tuple[str, Any]]
HeaderScorer = Callable[[Sequence[str]], int]  # scores a header by the columns that are recognized

MAX_LINE_CHARACTERS = 256_000_000
_MAX_TITLE_LINES = 50
ALL_COLUMNS = 3  # a HeaderScorer's score for a header with every required column
# A number, a date or time, a year, a mail address, five or more words, or the end of a sentence.
_VALUE = re.compile(r"^[\d\W]*\d[\d\W]*$|\d[:/-]\d|\d{4}|@|\w \w+ \w+ \w+ \w|\w \w+[.!]$")
_MAX_WORKBOOK_BYTES = 2 << 30  # unpacked


class NoHeaderError(ConvdocError):
    """A table's first row seems to be data."""


def lines_of(file: StoragePath) -> Iterator[str]:
    with io.TextIOWrapper(file.open(), encoding="utf-8-sig", newline="") as stream:
        while line := stream.readline(MAX_LINE_CHARACTERS):
            if len(line) == MAX_LINE_CHARACTERS:
                raise ConvdocError(
                    f"{file} has a line of {MAX_LINE_CHARACTERS:,} characters or more"
                )
            yield line


def _filled(row: Iterable[Any]) -> list[str]:
    return [str(cell).strip() for cell in row if cell is not None and str(cell).strip()]


def _is_value(cell: Any) -> bool:
    """Whether a cell looks like data and not a column name, such as a number or a sentence."""
    return bool(_VALUE.search(str(cell).strip()[:200]))


class _Header(NamedTuple):
    """A row that may be the header."""

    score: int  # from a HeaderScorer; 0 if no column is recognized
    width: int  # its number of filled cells
    position: int  # among the rows, from 0

    @property
    def merit(self) -> tuple[int, int]:
        """The best score wins, and then the earliest row. Without a score, the widest row wins."""
        return self.score, -self.position if self.score else self.width


def _find_header(rows: Sequence[Sequence[Any]], score_header: HeaderScorer) -> _Header:
    """Returns the row that is most likely the header.

    A data row may hold words such as "chat" and "comment", so two things count against a row: that
    it has values, and that it lies below a row at least as wide. A row with all required columns
    may have one of these doubts against it, and any other row none.
    """
    candidates, widest = [], 0
    for position, row in enumerate(rows):
        names = _filled(row)
        score = score_header(names) if len(names) > 1 else 0
        if score:
            doubts = sum([any(map(_is_value, names)), widest >= len(names)])
            allowed_doubts = 1 if score >= ALL_COLUMNS else 0
            score = score if doubts <= allowed_doubts else 0
        candidates.append(_Header(score, len(names), position))
        widest = max(widest, len(names))
    return max(candidates, key=lambda header: header.merit)


def _check_header(where: str, rows: Sequence[Sequence[Any]], score: int) -> None:
    """Raises if the first row may be data. Later errors print the column names, so a data row that
    is taken for the header would leak a customer's words."""
    header, *below = rows

    def is_data(cell: Any) -> bool:
        return _is_value(cell) or (bool(_filled([cell])) and is_role(str(cell)))

    if score >= 2:
        return
    if score == 1:
        is_header = not any(map(_is_value, header))
    else:  # no name is recognized, so the row must at least look unlike the data below it
        has_data_below = any(is_data(cell) for row in below for cell in row)
        is_header = has_data_below and not any(map(is_data, header))
    if not is_header:
        raise NoHeaderError(
            f"{where} has no header that convdoc knows. Add a first row such as "
            "conversation_id,role,text; or if it has a header, name its columns with "
            "columns.conversation_id, columns.role and columns.text, or columns.question and "
            "columns.answer"
        )


def _rows(
    where: str, header: Sequence[Any], rows: Iterable[Sequence[Any]], header_number: int
) -> Records:
    """Yields each data row as a dict with its location. Row numbers count from 1."""
    names = [str(name or "").strip() for name in header]
    counts = Counter(name.lower() for name in names if name)
    if twice := [name for name, count in counts.items() if count > 1]:
        raise ConvdocError(f"{where}: two columns are called {field_name(twice[0])!r}; rename one")
    header_tail = list(header[1:]) or None
    for number, row in enumerate(rows, header_number + 1):
        if len(row) > len(names) and _filled(row[len(names) :]):
            raise ConvdocError(
                f"{where}, row {number} has more cells than the header; quote its text"
            )
        # Concatenated files repeat the header, perhaps with a BOM in its first cell.
        if row and list(row[1:]) != header_tail and any(str(cell).strip() for cell in row):
            cells = chain(row, [""] * len(names))
            yield f"{where}, row {number}", {n: c for n, c in zip(names, cells, strict=False) if n}


def csv_records(file: StoragePath, score_header: HeaderScorer) -> Records:
    """Yields a CSV or TSV file's rows, using the separator that gives the best header."""
    csv.field_size_limit(MAX_DOCUMENT_CHARACTERS)
    lines = lines_of(file)
    opening = list(islice(lines, _MAX_TITLE_LINES))

    def parsed(
        text_lines: Iterable[str], separator: str, strict: bool = False
    ) -> Iterator[list[str]]:
        return csv.reader(text_lines, delimiter=separator, skipinitialspace=True, strict=strict)

    if not "".join(opening).strip():
        return
    tables = {separator: list(parsed(opening, separator)) for separator in ",;\t|"}
    found = {separator: _find_header(rows, score_header) for separator, rows in tables.items()}
    separator = max(found, key=lambda candidate: found[candidate].merit)
    score, _, position = found[separator]
    _check_header(str(file), tables[separator][position:], score)
    rest = chain(opening, lines)
    *_, header = islice(parsed(rest, separator), position + 1)
    yield from _rows(str(file), header, parsed(rest, separator, strict=True), position + 1)


def _cell(computed: Any, as_entered: Any) -> Any:
    """Returns a cell's displayed value, or the typed text if the value is missing or an error.

    A message that starts with "=" is often saved as a formula that cannot be computed.
    """
    if computed.value is None or computed.data_type == "e":
        return "" if as_entered is None else as_entered
    return as_shown(computed.value, computed.number_format)


def xlsx_records(file: StoragePath, score_header: HeaderScorer) -> Records:
    """Yields the rows of the sheets with the best-scoring header, and None for each other sheet."""
    require_extra("xlsx")
    import openpyxl

    content = file.read_bytes()
    try:
        if (
            sum(i.file_size for i in zipfile.ZipFile(io.BytesIO(content)).infolist())
            > _MAX_WORKBOOK_BYTES
        ):
            raise ConvdocError(f"{file} unpacks to more than 2 GB; save it as CSV")
        books = [
            openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=computed)
            for computed in (True, False)
        ]
    except (zipfile.BadZipFile, KeyError, SyntaxError, ValueError):
        raise ConvdocError(f"{file} is not an xlsx workbook; save it as xlsx or as CSV") from None

    def cells(computed: Any, as_entered: Any) -> Iterator[list[Any]]:
        for sheet in (computed, as_entered):
            sheet.reset_dimensions()  # some programs save wrong dimensions
        try:
            for row in zip(
                computed.iter_rows(), as_entered.iter_rows(values_only=True), strict=True
            ):
                yield [_cell(*cell) for cell in zip(*row, strict=True)]
        except (ValueError, ArithmeticError):  # openpyxl's message quotes the cell
            raise ConvdocError(f"{file} has a damaged cell; save it again, or as CSV") from None

    found = []
    for number, sheets in enumerate(zip(*(book.worksheets for book in books), strict=True), 1):
        rows = cells(*sheets)
        if any(map(_filled, opening := list(islice(rows, _MAX_TITLE_LINES)))):
            score, _, position = _find_header(opening, score_header)
            found.append((score, f"{file}, sheet {number}", opening[position:], rows, position + 1))
    for score, where, opening, rows, header_number in found:
        if score < max(sheet[0] for sheet in found):
            yield where, None
            continue
        _check_header(where, opening, score)
        yield from _rows(where, opening[0], chain(opening[1:], rows), header_number)
