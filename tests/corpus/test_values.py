"""Times, ids and spreadsheets' numbers come out right, or are refused by name."""

from datetime import datetime, time

import openpyxl
import pytest

from tests.corpus.exports import EXCHANGE, read, refusal, save

HEADER = ["conversation_id", "role", "text"]


def timed(folder, times, order, names=("time",)):
    rows = [[1, "agent", n, *times[n].split("|")] for n in order]
    return save(folder / "c.csv", [[*HEADER, *names], *rows])


@pytest.mark.parametrize(
    "times",
    [
        ["Mon Mar 02 2026 10:00:00 GMT+0100 (Central European Time)", "2026-03-02T09:01:00Z"],
        ["2 March 2026 10:00 UTC+2", "2 March 2026 07:01 UTC-1"],
        ["2026-03-02 18:00 JST", "2026-03-02 04:01 EST"],
        ["2026-03-02 10:00 Europe/Berlin", "2026-03-02 09:01 Europe/London"],
        ["11:58 PM", "12:01 AM"],
        ["0.9986", "0.0007"],
        ["Dec 31 23:58", "Jan 1 00:01"],
    ],
)
@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_the_earlier_time_comes_first(tmp_path, times, order):
    assert read(timed(tmp_path, times, order)) == {"1": [("expert", "0"), ("expert", "1")]}


def test_a_day_and_a_zone_may_have_columns_of_their_own(tmp_path):
    times = ["2026-03-03|00:30|+01:00", "2026-03-02|23:40|UTC"]
    file = timed(tmp_path, times, (1, 0), ("date", "time", "timezone"))
    assert read(file) == {"1": [("expert", "0"), ("expert", "1")]}


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        (["2026-03-02 14:30 IST", "2026-03-02 09:01 UTC"], "time zone"),
        (["2026-03-02 10:00", "2026-03-02T09:01Z"], "time zone"),
        (["17:00", "09:00"], "midnight"),
    ],
)
def test_an_order_that_cannot_be_known_is_refused(tmp_path, times, cause):
    assert cause in refusal(timed(tmp_path, times, (0, 1)))


@pytest.mark.parametrize("name", ["9.87654E+17", "9,87654E+17", "987654321987654000"])
def test_a_rounded_id_is_refused(tmp_path, name):
    file = save(tmp_path / "c.csv", [HEADER, *([name, *said] for said in EXCHANGE)])
    assert "rounded" in refusal(file)


@pytest.mark.parametrize("name", ["987654321987654321", "12e45", "1000000000000000000"])
def test_an_id_that_only_resembles_a_rounded_one_is_read(tmp_path, name):
    file = save(tmp_path / "c.csv", [HEADER, *([name, *said] for said in EXCHANGE)])
    assert read(file) == {name: EXCHANGE}


def two_files(folder, first, second, header=HEADER):
    for name, rows in (("a.csv", first), ("b.csv", second)):
        save(folder / name, [header, *([1, *row] for row in rows)])
    return folder


LATER = [("user", "And abroad?"), ("expert", "Two euros.")]


def test_ids_reused_across_files_are_refused_until_a_setting_decides(tmp_path):
    assert "reused across files" in refusal(two_files(tmp_path, EXCHANGE, LATER))
    assert read(tmp_path, ids_per_file=True) == {"1-1": EXCHANGE, "2-1": LATER}
    assert read(tmp_path, ids_per_file=False) == {"1": EXCHANGE + LATER}


def test_times_tell_a_reused_id_from_a_conversation_that_goes_on(tmp_path):
    def on(day):
        first = [(*said, "2026-01-05") for said in EXCHANGE]
        return two_files(tmp_path, first, [(*said, day) for said in LATER], [*HEADER, "date"])

    assert read(on("2026-01-06")) == {"1": EXCHANGE + LATER}
    assert "reused across files" in refusal(on("2026-02-05"))


@pytest.mark.parametrize(("end", "start"), [(1, 1), (3, 3), (2, 0), (4, 0), (3, 1), (4, 2)])
def test_files_without_times_may_overlap_or_go_on(tmp_path, end, start):
    whole = EXCHANGE + LATER
    assert read(two_files(tmp_path, whole[:end], whole[start:])) == {"1": whole}


def workbook(folder, value, number_format, name=1):
    book = openpyxl.Workbook()
    for row in (HEADER, [name, "agent", value]):
        book.active.append(row)
    book.active["C2"].number_format = number_format
    book.save(folder / "c.xlsx")
    return folder / "c.xlsx"


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (0.125, "0.0%", "12.5%"),
        (1234.5, '"$"#,##0.00', "$1,234.50"),
        (3, "#,##0.00\\ [$€-407]", "3.00 €"),
        (-4, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\)', "$(4.00)"),
        (420, "00000", "00420"),
        (2025550100, "(000) 000-0000", "(202) 555-0100"),
        (14, '0 "days"', "14 days"),
        (datetime(2026, 5, 1), "d mmmm yyyy", "1 May 2026"),
        (datetime(2026, 5, 1), "mm-dd-yy", "2026-05-01"),
        (time(17, 5), "h:mm AM/PM", "5:05 PM"),
        ("a_x000D_\nb", "General", "a\nb"),
    ],
)
def test_a_cell_is_read_as_the_sheet_shows_it(tmp_path, value, number_format, shown):
    assert read(workbook(tmp_path, value, number_format)) == {"1": [("expert", shown)]}


def test_a_cell_that_cannot_be_shown_or_has_lost_digits_is_refused(tmp_path):
    assert "fraction" in refusal(workbook(tmp_path, 0.5, "# ?/?"))
    assert "rounded" in refusal(workbook(tmp_path, "a", "General", 1234567890123450))


def test_a_data_row_is_never_the_header(tmp_path):
    rows = [["Nr", "Kanal", "Art", "Wer"], ["a", "chat", "comment", "user"]]
    assert "Nr, Kanal, Art, Wer" in refusal(save(tmp_path / "c.csv", rows))
