"""Writes entries into a pages folder. It adds to the pages and the drafts, and keeps every edit.

The folder is read again here, so an edit that was made while the models ran is kept too. The
entries are recorded before the Markdown and again after it, so an interrupted update can go on.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from textwrap import shorten
from typing import Any
from urllib.parse import quote

import pyarrow as pa

from convdoc.corpus import tables
from convdoc.corpus.files import TOPICS_FILE
from convdoc.corpus.manuals.builder import NO_DOCUMENT
from convdoc.corpus.manuals.markdown import SOURCES
from convdoc.knowledge import reports
from convdoc.knowledge.edits import Edits
from convdoc.knowledge.entries import ENTRIES, Entry, is_live, is_unwritten
from convdoc.knowledge.folder import (
    CHANGES_FILE,
    GAPS_FILE,
    INDEX_FILE,
    MANIFEST,
    PAGES_FORMAT,
    REVIEW_FILE,
    PageRecord,
    PagesFolder,
    digest_of,
)
from convdoc.knowledge.gaps import has_gap
from convdoc.knowledge.markdown import MarkdownFile, answer_of, file_stem, marked, plain
from convdoc.knowledge.reports import counted
from convdoc.writer.assembly import title_of

LISTED_DRAFTS = 500
_WORTH_READING = -1.7  # the merit below which a draft waits for more support
DELETED_PAGE = "a person deleted its page"


@dataclass
class Findings:
    """What an update has found, besides its entries."""

    conversations: int = 0  # the new ones
    left_out: Mapping[str, int] = field(default_factory=dict)  # sentences, by reason
    notes: Sequence[str] = ()
    topics: Mapping[str, str] = field(default_factory=dict)  # of the new conversations
    titles: Mapping[str, str] = field(default_factory=dict)  # by topic, where they differ from it
    has_manual: bool = False
    heading: str = "Topics"  # of the index


class Update:
    """One update of a folder. `write` does all of it."""

    def __init__(self, folder: PagesFolder, entries: Iterable[Entry], findings: Findings) -> None:
        self._folder, self._findings = folder, findings
        self._before = {entry["id"]: entry for entry in folder.stored_entries()}
        now = Edits(folder, self._before.values())
        self._earlier_edits, entries = now.changes, list(entries)
        # An entry that was to be redone or promoted stays as it is if a person just touched it.
        moving = {
            e["id"] for e in entries if e["status"] == "stale" or not (e["file"] or e["edited"])
        }
        touched = {
            entry["id"]
            for entry in now.entries
            if entry["id"] in moving
            and self._before.get(entry["id"], entry)["file"]
            and (entry["edited"] or entry["status"] == "deleted")
        }
        entries = [entry for entry in entries if entry["id"] not in touched]
        entries += [self._before[name] for name in sorted(touched & self._before.keys())]
        edits = self._edits = Edits(folder, entries)
        self._stale = {entry["id"] for entry in edits.entries if entry["status"] == "stale"}
        self.entries = [entry for entry in edits.entries if entry["status"] != "stale"]
        for entry in self.entries:
            if is_unwritten(entry) and entry["topic"] in edits.deleted_topics:
                entry.update({"status": "draft", "reason": DELETED_PAGE})
        self.entries.sort(key=lambda e: (-len(e["conversations"]), e["position"], e["id"]))
        self._by_id = {entry["id"]: entry for entry in self.entries}
        self._records, self._titles = dict(edits.pages), dict[str, str]()
        self._hashes: dict[str, str] = {}
        self._done: list[str] = []

    def write(self, record: Mapping[str, Any]) -> dict[str, int]:
        """Updates the folder, adds `record` to its manifest, and returns the folder's counts."""
        self._store(self._edits.entries)
        self._write_pages()
        self._write_review()
        self._write_index()
        self._write_reports()
        counts = Counter(entry["status"] for entry in self.entries)
        totals = {"pages": len(self._titles), "entries": counts["published"]}
        totals["drafts"] = sum(entry["file"] == REVIEW_FILE for entry in self.entries)
        if self._findings.has_manual:
            totals["gaps"] = sum(map(has_gap, self.entries))
        self._write_changes(totals)
        # A person's own text that is gone has no wording to keep out.
        self._store([entry for entry in self.entries if entry["conversations"] or entry["file"]])
        standing = {page["topic"] for page in self._records.values()}
        manifest: dict[str, Any] = {
            "format": PAGES_FORMAT,
            "files": self._hashes,
            "pages": self._records,
        }
        manifest["deleted_topics"] = sorted(self._edits.deleted_topics - standing)
        manifest |= {"counts": totals, "digest": self._folder.path.digest(), **record}
        (self._folder.path / MANIFEST).write_json(manifest)
        return totals

    def _store(self, entries: list[Entry]) -> None:
        part = self._folder.entries_table / "000000.parquet"
        tables.write_part(part, pa.Table.from_pylist(entries, ENTRIES))

    def _differs(self, name: str, content: str) -> bool:
        file = self._folder.files.get(name)
        return not file or file.read_bytes() != content.encode()

    def _put(self, name: str, content: str) -> None:
        if self._differs(name, content):
            (self._folder.path / name).write_bytes(content.encode())
        self._hashes[name] = digest_of(content.encode())

    def _source_of(self, entry: Entry) -> str:
        """Returns an entry's Markdown with its id. A draft keeps a person's markup."""
        place = None if entry["id"] in self._stale else self._edits.places.get(entry["id"])
        return marked(
            entry["id"], place[1].source if place and entry["edited"] else answer_of(entry)
        )

    def _write_pages(self) -> None:
        file_of = {record["topic"]: name for name, record in reversed(self._records.items())}
        added = defaultdict(list)
        for entry in self.entries:
            if entry["status"] == "published" and not entry["file"]:
                topic = entry["topic"] = entry["topic"] or self._findings.heading
                name = entry["file"] = file_of.setdefault(topic, f"{file_stem(topic)}.md")
                self._records.setdefault(name, PageRecord(topic=topic, edited=False))
                added[name].append((entry["question"], self._source_of(entry)))
                if entry["id"] not in self._stale:
                    self._done.append(f"Published {self._label(entry)} in {plain(name)}")
        for name, record in sorted(self._records.items()):
            if not (page := self._folder.pages.get(name)):
                # The file may be there as a page without an answer, from format 1.
                own = "" if self._folder.is_untouched(name) else self._folder.read(name)
                title = self._findings.titles.get(record["topic"], title_of(record["topic"]))
                page = MarkdownFile(own.removeprefix(NO_DOCUMENT).strip() or f"# {plain(title)}")
                self._done.insert(0, f"Added the page {plain(name)}")
            as_found, page = page, page.without_notes()
            stale = [block for block in page.blocks if block.id in self._stale]
            if (
                stale
                and len(stale) == len(page.blocks)
                and not added[name]
                and not record["edited"]
            ):
                del self._records[name]
                continue
            if added[name] or stale or page is not as_found:
                self._put(name, page.edited(added[name], stale))
            else:
                self._hashes[name] = digest_of(self._folder.files[name].read_bytes())
            self._titles[name] = page.title or title_of(record["topic"])
        for name in sorted(self._stale - self._by_id.keys()):
            if (old := self._before[name])["status"] == "published":
                self._done.append(f"Removed {self._label(old)}, which the new settings do not give")

    @staticmethod
    def _label(entry: Entry) -> str:
        opening = plain(shorten(entry["text"], 80, placeholder="..."))
        return f"entry {entry['id']} (\u201c{opening}\u201d)"

    def _write_review(self) -> None:
        review = self._folder.review if REVIEW_FILE in self._folder.files else None
        review = review or MarkdownFile(reports.REVIEW_HEADER)
        drafts = [entry for entry in self.entries if entry["status"] == "draft"]
        drafts.sort(key=lambda e: (not e["conflicts"], -e["merit"]))
        room = LISTED_DRAFTS - sum(bool(entry["file"]) for entry in drafts)
        added, staying = [], set()
        for entry in drafts:
            note = reports.draft_note(entry, self._by_id)
            if entry["file"] and any(note in line for line in self._lines_of(entry, review)):
                staying.add(entry["id"])
            elif (
                entry["file"]
                or entry["conflicts"]
                or (entry["merit"] >= _WORTH_READING and (room := room - 1) >= 0)
            ):
                if entry["conflicts"] and entry["id"] not in self._before:
                    self._done.append(f"Drafted {self._label(entry)}: {entry['reason']}")
                entry["file"] = REVIEW_FILE
                added.append((entry["question"], f"{self._source_of(entry)}\n\n{note}"))
        known = self._by_id.keys() | self._stale
        gone = [block for block in review.blocks if block.id in known and block.id not in staying]
        gone += [
            b
            for n, (file, b) in self._edits.places.items()
            if file == REVIEW_FILE and not b.id and n not in staying
        ]
        content = review.edited(added, gone)
        self._put(REVIEW_FILE, content if NO_DOCUMENT in content else f"{NO_DOCUMENT}\n\n{content}")

    def _lines_of(self, entry: Entry, review: MarkdownFile) -> list[str]:
        span = self._edits.places[entry["id"]][1].lines
        return review.lines[span.start : span.stop]

    def _write_index(self) -> None:
        folder, sizes = self._folder, Counter[str | None]()
        for entry in self.entries:
            sizes[entry["file"]] += len(entry["conversations"])
        titles = dict(sorted(self._titles.items(), key=lambda page: (-sizes[page[0]], page[0])))
        if INDEX_FILE not in folder.files or folder.is_untouched(INDEX_FILE):
            self._put(INDEX_FILE, reports.index(titles, self._findings.heading))
            return
        # An edited index only gains the new pages. It gets no hash, so it stays the person's.
        own, new = folder.read(INDEX_FILE), titles.keys() - folder.recorded_pages.keys()
        links = [
            reports.link_to(n, t) for n, t in titles.items() if n in new and quote(n) not in own
        ]
        if links:
            (folder.path / INDEX_FILE).write_bytes("\n".join([own.rstrip(), *links, ""]).encode())

    def _write_reports(self) -> None:
        """Writes the files that are made anew each time, and removes those no longer needed."""
        folder, findings, by_topic = self._folder, self._findings, defaultdict(list)
        for entry in self.entries:
            if is_live(entry) and entry["sources"]:
                by_topic[entry["topic"] or ""].append(entry)
        made = {
            f"{SOURCES}/{file_stem(topic)}.html": reports.sources_page(title_of(topic), entries)
            for topic, entries in by_topic.items()
        }
        topics = folder.topics | dict(findings.topics)
        made[TOPICS_FILE] = json.dumps(topics, indent=0, ensure_ascii=False)
        if findings.has_manual:
            made[GAPS_FILE] = reports.gap_report(filter(has_gap, self.entries))
        elif GAPS_FILE in folder.manifest["files"]:
            self._hashes[GAPS_FILE] = folder.manifest["files"][GAPS_FILE]
        for name, content in made.items():
            if (
                name in folder.files
                and self._differs(name, content)
                and not folder.is_untouched(name)
            ):
                own = folder.files[name].read_bytes()
                copy = f"{name}.edited-{digest_of(own)[:8]}"
                (folder.path / copy).write_bytes(own)
                self._done.append(f"Wrote {plain(name)} anew, and kept yours as {plain(copy)}")
            self._put(name, content)
        for name in sorted(folder.manifest["files"].keys() - self._hashes.keys()):
            if folder.is_untouched(name):
                folder.files[name].remove()
                if name.endswith(".md"):
                    self._done.insert(0, f"Removed the page {plain(name)}, which has no entry now")

    def _write_changes(self, totals: Mapping[str, int]) -> None:
        findings = self._findings
        supported = sum(
            len(entry["conversations"]) > len(self._before[entry["id"]]["conversations"])
            for entry in self.entries
            if entry["id"] in self._before
        )
        if not (findings.conversations or self._done or self._earlier_edits):
            return
        unlisted = sum(e["status"] == "draft" and not e["file"] for e in self.entries)
        summary = [
            f"Read {counted(findings.conversations, 'new conversation')}.",
            f"{counted(supported, 'earlier entry')} gained support." * bool(supported),
            f"There are now {counted(totals['pages'], 'page')} with",
            f"{counted(totals['entries'], 'entry')}, and {counted(totals['drafts'], 'draft')}.",
            f"Weaker drafts, which only sources/ lists for now: {unlisted:,}." * bool(unlisted),
            *findings.notes,
        ]
        lines = [f"## {datetime.now(UTC):%Y-%m-%d %H:%M} UTC", "", " ".join(filter(None, summary))]
        for title, items in (
            ("Sentences left out", [f"{n:,}: {why}" for why, n in findings.left_out.items()]),
            ("Edits that were kept", [f"A person {plain(edit)}" for edit in self._earlier_edits]),
            ("Pages and entries", self._done),
        ):
            lines += ["", f"### {title}", "", *(f"- {item}" for item in items)] * bool(items)
        earlier = self._folder.read(CHANGES_FILE).removeprefix(reports.CHANGES_HEADER)
        content = reports.CHANGES_HEADER + "\n".join([*lines, "", earlier])
        (self._folder.path / CHANGES_FILE).write_bytes(content.rstrip().encode() + b"\n")
