"""Opens a pages folder: its Markdown as it is now, and what convdoc recorded when it last wrote."""

import hashlib
import html
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypedDict

from convdoc.corpus import tables
from convdoc.corpus.files import TOPICS_FILE
from convdoc.corpus.manuals.builder import NO_DOCUMENT, source_of
from convdoc.corpus.manuals.markdown import SOURCES
from convdoc.errors import ConvdocError, check_format
from convdoc.knowledge.entries import Entry, Source, new_entry
from convdoc.knowledge.markdown import MarkdownFile, file_stem
from convdoc.storage import StoragePath

MANIFEST, PAGES_FORMAT = ".convdoc-files.json", 2
INDEX_FILE, REVIEW_FILE, CHANGES_FILE, GAPS_FILE = "index.md", "review.md", "changes.md", "gaps.md"
_NO_PAGES = {INDEX_FILE, REVIEW_FILE, CHANGES_FILE, GAPS_FILE}
_STATEMENT = re.compile(r'<h3 id="(\w+)">(.*?)</h3><ul>(.*?)</ul>', re.S)
_CITED = re.compile(r"<li>(.*?), turn (.*?): (.*?)</li>", re.S)


class PageRecord(TypedDict):
    topic: str
    edited: bool  # whether a person has ever changed the file


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@dataclass
class PagesFolder:
    """A folder of pages, which need not exist yet. It keeps its first view of the pages."""

    path: StoragePath

    @property
    def entries_table(self) -> StoragePath:
        return self.path / ".convdoc/entries"

    @property
    def seen_table(self) -> StoragePath:
        """The keys of the conversations that the pages were written from."""
        return self.path / ".convdoc/seen"

    @property
    def replies(self) -> StoragePath:
        """The cache of a language model's replies."""
        return self.path / ".convdoc/replies"

    @cached_property
    def manifest(self) -> dict[str, Any]:
        file = self.path / MANIFEST
        stored = file.read_json() if file.exists() else {"format": PAGES_FORMAT}
        check_format(stored["format"], file, PAGES_FORMAT)
        return {"files": {}, "pages": {}, "deleted_topics": []} | stored

    def was_made_by(self, recipe: str) -> bool:
        """Whether the folder was last written with the settings that have this fingerprint."""
        return self.manifest.get("recipe") == recipe

    @cached_property
    def files(self) -> dict[str, StoragePath]:
        named = ((file.below(self.path), file) for file in self.path.files())
        return {name: file for name, file in named if not re.search(r"(^|/)\.", name)}

    def read(self, name: str) -> str:
        """Returns a file's text, which is empty if there is no such file."""
        try:
            return source_of(self.files[name]) if name in self.files else ""
        except ValueError as error:
            raise ConvdocError(
                f"{self.files[name]} cannot be read as UTF-8 text: {error}"
            ) from None

    def is_untouched(self, name: str) -> bool:
        """Whether a file is there, and is as convdoc last wrote it."""
        recorded = self.manifest["files"].get(name)
        return name in self.files and digest_of(self.files[name].read_bytes()) == recorded

    @cached_property
    def review(self) -> MarkdownFile:
        return MarkdownFile(self.read(REVIEW_FILE))

    @cached_property
    def pages(self) -> dict[str, MarkdownFile]:
        """The pages by file name: every Markdown file with entries, and those at the top that have
        a title."""
        found = {}
        for name in sorted(self.files.keys() - _NO_PAGES):
            if name.lower().endswith(".md") and not (text := self.read(name)).startswith(
                NO_DOCUMENT
            ):
                page = MarkdownFile(text)
                has_entries = any(block.id for block in page.blocks)
                if has_entries or name in self.recorded_pages or (page.title and "/" not in name):
                    found[name] = page
        return found

    @property
    def has_entries(self) -> bool:
        return any(block.id for page in self.pages.values() for block in page.blocks)

    @cached_property
    def topics(self) -> dict[str, str]:
        """Each conversation's topic, as last written."""
        try:
            return dict(self.files[TOPICS_FILE].read_json())
        except (KeyError, TypeError, ValueError):
            return {}

    @cached_property
    def recorded_pages(self) -> dict[str, PageRecord]:
        if self.manifest["format"] == PAGES_FORMAT:
            return self.manifest["pages"]
        named = {f"{file_stem(topic)}.md": topic for topic in set(self.topics.values())}
        return {
            name: PageRecord(topic=topic, edited=False)
            for name, topic in named.items()
            if f"{SOURCES}/{name[:-3]}.html" in self.manifest["files"]
        }

    def stored_entries(self) -> Iterator[Entry]:
        if self.manifest["format"] == PAGES_FORMAT:
            yield from tables.rows(self.entries_table)
            return
        # In format 1, only the sources pages tell which statements were written.
        for name, record in self.recorded_pages.items():
            for anchor, text, cited in _STATEMENT.findall(self.read(f"{SOURCES}/{name[:-3]}.html")):
                sources = [
                    Source(conversation=conversation, turn=turn, text=said)
                    for conversation, turn, said in (
                        map(html.unescape, parts) for parts in _CITED.findall(cited)
                    )
                ]
                yield new_entry(
                    html.unescape(text).strip(),
                    id=anchor,
                    status="published",
                    file=name,
                    topic=record["topic"],
                    sources=sources,
                    conversations=[source["conversation"] for source in sources],
                )
