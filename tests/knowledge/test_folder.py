import re
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from convdoc.knowledge.edits import Edits, with_stale_marked
from convdoc.knowledge.entries import new_entry
from convdoc.knowledge.folder import PagesFolder
from convdoc.knowledge.markdown import MarkdownFile, answer_of, file_stem, marked
from convdoc.knowledge.reports import sources_page
from convdoc.knowledge.update import Findings, Update
from convdoc.storage import StoragePath
from tests.tiny import conversation, read_jsonl

FEE, BILL, BIKE = "The late fee is 5 euros.", "Bills come monthly.", "Bikes travel free."
DRAFT = "It is due on Mondays."


def entry(text, topic="Fees", status="published", question="What do I pay?"):
    source = {"conversation": "c", "turn": "2", "text": text}
    fields = {"conversations": ["c"], "sources": [source], "reason": "unsure"}
    return new_entry(text, topic=topic, status=status, question=question, **fields)


def edits_of(path):
    folder = PagesFolder(StoragePath.at(path))
    return Edits(folder, folder.stored_entries())


def update(path, *new, known=None):
    entries = [*(known or edits_of(path).entries), *new]
    Update(PagesFolder(StoragePath.at(path)), entries, Findings(len(new))).write({})
    return {e["text"]: e for e in PagesFolder(StoragePath.at(path)).stored_entries()}


def page(path, topic):
    return path / f"{file_stem(topic)}.md"


def change(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


@pytest.fixture
def pages(tmp_path):
    drafted = entry(DRAFT, status="draft", question="When do I pay?")
    update(tmp_path, entry(FEE), entry(BILL), entry(BIKE, "Bikes"), drafted)
    return tmp_path


def test_an_update_without_news_changes_no_file(pages):
    before = {file: file.read_bytes() for file in pages.rglob("*.md")}
    update(pages)
    assert {file: file.read_bytes() for file in pages.rglob("*.md")} == before


def test_changes_and_additions_stay_and_new_entries_join_their_question(pages):
    fees = page(pages, "Fees")
    change(fees, "# Fees\n", "---\nweight: 3\n---\n\n# What it costs\n\nOur *own* words.\n")
    change(fees, "5 euros", "**6** euros")
    fees.write_text(fees.read_text() + "\n## Mine?\n\nYes, mine.\n")
    edited = fees.read_text()
    entries = update(pages, paper := entry("Paper costs 2 euros."))
    added = f"\n\n{marked(paper['id'], paper['text'])}"
    assert fees.read_text().replace(added, "") == edited
    assert fees.read_text().index("Paper") < fees.read_text().index("## Mine?")
    assert entries["The late fee is 6 euros."]["id"] == entry(FEE)["id"]
    assert entries[FEE]["status"] == "replaced" and entries["Yes, mine."]["status"] == "published"
    assert "[What it costs]" in (pages / "index.md").read_text()


def test_a_deleted_page_stays_deleted_and_its_news_goes_to_review(pages):
    page(pages, "Bikes").unlink()
    update(pages)
    entries = update(pages, entry("Helmets are free.", "Bikes"))
    assert not page(pages, "Bikes").exists() and "Bikes" not in (pages / "index.md").read_text()
    assert entries[BIKE]["status"] == "deleted"
    assert "Helmets are free." in (pages / "review.md").read_text()


def test_a_renamed_page_and_a_moved_entry_are_followed(pages):
    moved = marked(entry(BILL)["id"], BILL)
    change(page(pages, "Fees"), moved, "")
    page(pages, "Fees").rename(pages / "prices.md")
    page(pages, "Bikes").write_text(f"{page(pages, 'Bikes').read_text()}\n{moved}\n")
    entries = update(pages, entry("Paper costs 2 euros."))
    assert entries[BILL]["topic"] == "Bikes" and not page(pages, "Fees").exists()
    assert entries["Paper costs 2 euros."]["file"] == entries[FEE]["file"] == "prices.md"


@pytest.mark.parametrize("tick", ["[x]", "[X]", "[ x]"])
def test_an_accepted_draft_is_published_as_it_was_corrected(pages, tick):
    change(pages / "review.md", "- [ ]", f"- {tick}")
    change(pages / "review.md", "It is", "The *bill* is")
    update(pages)
    assert "## When do I pay?" in (text := page(pages, "Fees").read_text())
    assert "The *bill* is due on Mondays." in text and "Publish" not in text
    assert "pay?" not in (pages / "review.md").read_text()


def test_a_draft_stays_as_edited_and_a_deleted_one_stays_out(pages):
    change(pages / "review.md", "Mondays", "Fridays")
    update(pages, entry("It varies.", status="draft"))
    change(pages / "review.md", "It varies.", "")
    assert update(pages)["It varies."]["status"] == "deleted"
    assert "due on Fridays" in (text := (pages / "review.md").read_text()) and "varies" not in text


def test_an_editor_that_drops_comments_or_changes_line_ends_changes_no_entry(pages):
    file = page(pages, "Bikes")
    file.write_bytes(
        b"\xef\xbb\xbf" + re.sub(rb"<!--.*-->", b"", file.read_bytes()).replace(b"\n", b"\r\n")
    )
    assert update(pages)[BIKE]["id"] == entry(BIKE)["id"]
    assert edits_of(pages).changes == [] and b"\r\n" in file.read_bytes()


def test_an_edited_index_gains_new_pages_and_an_edited_report_is_kept(pages):
    change(pages / "index.md", "# Topics", "# Help")
    (pages / "topics.json").write_text('{"mine": "x"}')
    update(pages, entry("Dogs travel free.", "Pets"))
    update(pages)
    assert re.search(r"# Help.*\[Pets\]", (pages / "index.md").read_text(), re.S)
    assert next(pages.glob("topics.json.edited-*")).read_text() == '{"mine": "x"}'


def test_new_settings_redo_only_untouched_entries_of_the_same_conversations(pages):
    change(page(pages, "Fees"), "5 euros", "6 euros")
    unrelated = with_stale_marked(edits_of(pages), [conversation("expert: We sell hats.")])
    assert not any(entry["status"] == "stale" for entry in unrelated)
    same = [conversation(f"expert: {FEE} {BILL} {BIKE} {DRAFT}")]
    entries = update(pages, known=with_stale_marked(edits_of(pages), same))
    assert BILL in entries and BIKE not in entries and not page(pages, "Bikes").exists()
    assert f"Removed the page {page(pages, 'Bikes').name}" in (pages / "changes.md").read_text()


def test_a_folder_of_format_1_keeps_its_edits(tmp_path):
    shutil.unpack_archive(
        Path(__file__).parents[1] / "stored/format-1.tar.xz", tmp_path, filter="data"
    )
    pages = tmp_path / "run/documents"
    bills, outages = page(pages, "Bills and payments"), page(pages, "Outages and slow speeds")
    change(bills, "5 euros", "7 euros")
    bills.write_text(re.sub(r"- Bills are issued.*\n", "- Ask us.\n", bills.read_text()))
    outages.unlink()
    edited, known = (
        bills.read_text(),
        with_stale_marked(edits_of(pages), read_jsonl(tmp_path / "chats.jsonl")),
    )
    entries = update(pages, entry(BIKE, "Setting up the router"), known=known)
    assert bills.read_text() == edited and not outages.exists()
    assert entries["Bills are issued on the first day of each month."]["status"] == "deleted"
    assert entries["A missed payment adds a late fee of 7 euros."]["status"] == "published"
    assert [
        b.text for b in MarkdownFile(page(pages, "Setting up the router").read_text()).blocks
    ] == [BIKE]


@given(
    st.lists(
        st.sampled_from(
            [*'#*_`[]()<>!-+=|~&\\1. a:"', "<b>", "![x](y)", "<!-- entry 01234567 -->"]
        ),
        min_size=1,
    )
)
def test_any_text_or_question_shows_as_typed_and_is_read_back(pieces):
    line = "".join(pieces).strip().removeprefix("- ") + "a"
    line = re.sub(r"^(\d+\.|-) ", "", " ".join(line.split()))
    made = entry(line)
    content = MarkdownFile("# T").edited([(line, marked(made["id"], answer_of(made)))])
    shown = [
        t.children
        for t in MarkdownIt().enable(["table", "strikethrough"]).parse(content)
        if t.type == "inline"
    ]
    assert [[child.content for child in children] for children in shown] == [["T"], [line], [line]]
    assert [block[:3] for block in MarkdownFile(content).blocks] == [(made["id"], line, line)]
    assert "<b>" not in sources_page(line, [made])


def test_file_names_stay_in_their_folder_and_apart():
    names = list(map(file_stem, ("../../etc/x", "etc x", "ETC X", "/", "日" * 300)))
    assert len({name.lower() for name in names}) == 5
    assert all("/" not in name and name[0] != "." and len(name.encode()) < 245 for name in names)


def test_a_draft_that_is_moved_to_a_page_loses_its_private_note(pages):
    draft = (pages / "review.md").read_text().partition("## When")[2].replace("; ", ";\n  ")
    change(pages / "review.md", (pages / "review.md").read_text().partition("## When")[2], "")
    page(pages, "Bikes").write_text(f"{page(pages, 'Bikes').read_text()}\n## When{draft}")
    assert update(pages)[DRAFT]["status"] == "published"
    assert not re.search("Publish|conversation|sources", page(pages, "Bikes").read_text())


def test_without_comments_answers_stay_published_and_a_corrected_draft_is_accepted(pages):
    for file in (page(pages, "Fees"), pages / "review.md"):
        file.write_text(re.sub(r"<!-- entry.*-->", "", file.read_text()))
    change(pages / "review.md", "Mondays.\n\n- [ ]", "Fridays.\n\n- [x]")
    entries = update(pages)
    assert {entries[text]["status"] for text in (FEE, BILL, "It is due on Fridays.")} == {
        "published"
    }
    assert "Fridays" not in (pages / "review.md").read_text()


def test_an_edit_that_is_made_while_an_entry_is_redone_wins(pages):
    known = with_stale_marked(
        edits_of(pages), [conversation(f"expert: {FEE} {BILL} {BIKE} {DRAFT}")]
    )
    change(page(pages, "Bikes"), "travel free", "cost 1 euro")
    update(pages, entry(BIKE, "Bikes"), known=known)
    assert [b.text for b in MarkdownFile(page(pages, "Bikes").read_text()).blocks] == [
        "Bikes cost 1 euro."
    ]


def test_an_interrupted_update_goes_on_and_is_not_taken_for_an_edit(pages, monkeypatch):
    with monkeypatch.context() as patched, pytest.raises(ZeroDivisionError):
        patched.setattr(Update, "_write_index", lambda self: 1 / 0)
        update(pages, entry("Paper costs 2 euros."), entry("It varies.", status="draft"))
    entries = update(pages)
    assert (
        page(pages, "Fees").read_text().count("Paper")
        == (pages / "review.md").read_text().count("varies")
        == 1
    )
    assert entries["It varies."]["reason"] and not entries["It varies."]["edited"]
