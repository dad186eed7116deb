"""Writes entries as Markdown, and finds them again in a file that a person has edited.

An entry stands under its question, after a comment with its id, and runs to the next comment or
heading. All text from users and experts is escaped.
"""

import hashlib
import re
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from markdown_it import MarkdownIt

from convdoc.corpus.manuals.front_matter import front_matter
from convdoc.corpus.manuals.markdown import SOURCES
from convdoc.knowledge.entries import Entry
from convdoc.writer.assembly import title_of

_PARSER = MarkdownIt("commonmark").enable("table")
_MARKUP = re.compile(r"([\\`*_\[\]<>|~&{}])")
_BLOCK_START = re.compile(r"^(\d*)([#+=-]|(?<=\d)[.)](?=\s|$))")
_ITEM = re.compile(r"(\d+\.|-) ")
_MARKER = re.compile(r"\s*<!--\s*entry:?\s*([0-9a-f]{8,12})\s*-->")
# In format 1, an entry was a list item that ended on a link to its sources.
_CITATION = re.compile(rf" ?\[\([\d,]+ conversations?\)\]\({SOURCES}/\S+\.html#(\w+) \".*\"\)")
_TICK_BOX = re.compile(r"\s*[-*+] \[\s*(\w?)\s*\] \**Publish\b")
_CONTINUES = re.compile(r"(?!#|<!--)\s*\S")
_NOTE_LINK = re.compile(rf"\]\({SOURCES}/\S+\.html#(\w+)\)")
TICK_BOX = "- [ ] Publish."


def plain(text: str) -> str:
    """Escapes text, so that Markdown shows it literally on one line."""
    escaped = _BLOCK_START.sub(r"\1\\\2", _MARKUP.sub(r"\\\1", " ".join(text.split())))
    return re.sub(r"(?<= )#(?=#*$)", r"\\#", escaped)


def file_stem(topic: str) -> str:
    """Returns a file name, without suffix, that is readable, portable and unique to the topic."""
    slug = "-".join(re.findall(r"[^\W_]+", title_of(topic).lower()))[:50].strip("-")
    return f"{slug or 'topic'}-{hashlib.sha256(topic.encode()).hexdigest()[:10]}"


def answer_of(entry: Entry) -> str:
    """Renders an entry's text as paragraphs and lists."""
    rendered, in_list = "", False
    for line in entry["text"].splitlines():
        item = _ITEM.match(line)
        rendered += "\n" if item and in_list else "\n\n"
        rendered += item[0] + plain(line[item.end() :]) if item else plain(line)
        in_list = bool(item)
    return rendered.strip()


def marked(name: str, answer: str) -> str:
    return f"<!-- entry {name} -->\n\n{answer}"


class Block(NamedTuple):
    """A stretch of a file that holds one answer."""

    id: str | None  # None if a person wrote it
    question: str
    text: str  # without markup
    source: str  # as Markdown, without its id and its tick box
    lines: range
    heading: int | None  # the line of the heading that it stands under
    ticked: bool


def _text_of(source: str) -> str:
    """Removes the markup, and keeps a line for each paragraph and list item."""
    lines, bullet = [], ""
    for token in _PARSER.parse(source):
        if token.type == "list_item_open":
            bullet = f"{token.info}. " if token.info else "- "
        elif token.type in ("inline", "fence", "code_block"):
            parts = (t for t in token.children or [token] if t.type != "html_inline")
            lines.append(
                bullet
                + " ".join("".join(t.content or " " * (not t.nesting) for t in parts).split())
            )
            bullet = ""
    return "\n".join(filter(None, lines))


class MarkdownFile:
    """A page or review.md, split into its title and its blocks. Edits keep all other lines."""

    def __init__(self, content: str) -> None:
        self.lines = content.replace("\r\n", "\n").replace("\r", "\n").rstrip().split("\n")
        source = "\n".join(self.lines)
        length, self.title = front_matter(source)
        skipped = source.count("\n", 0, length)
        tokens = _PARSER.parse("\n" * skipped + source[length:])
        self._headings: dict[int, tuple[int, str]] = {}  # by first line: the line after, the text
        for token, inline in pairwise(tokens):
            if token.type == "heading_open" and token.map:
                text = _text_of(f"# {inline.content}")
                if token.tag == "h1" and not self._headings:
                    self.title, text = self.title or text, ""
                self._headings[token.map[0]] = token.map[1], text
        self._notes: set[int] = set()  # the lines of drafts' private notes, which may be wrapped
        for number, line in enumerate(self.lines):
            if _TICK_BOX.match(line) or (number - 1 in self._notes and _CONTINUES.match(line)):
                self._notes.add(number)
        self.blocks = list(self._blocks(skipped))

    def without_notes(self) -> "MarkdownFile":
        """Returns the file without the notes that came with drafts, or itself if it has none."""
        notes = {n for block in self.blocks if block.id for n in block.lines if n in self._notes}
        kept = (line for number, line in enumerate(self.lines) if number not in notes)
        return MarkdownFile("\n".join(kept)) if notes else self

    def _blocks(self, first_line: int) -> Iterable[Block]:
        cuts = {first_line, len(self.lines), *self._headings}
        cuts |= {end for end, _ in self._headings.values()}
        for number, line in enumerate(self.lines):
            cuts |= {number, number + 1} if _CITATION.search(line) else set()
            cuts |= {number} if _MARKER.match(line) else set()
            cuts |= {number} if number - 1 in self._notes and number not in self._notes else set()
        heading, question = None, ""
        for start, end in pairwise(sorted(cuts)):
            if start in self._headings:
                heading, question = start, self._headings[start][1]
                continue
            lines = self.lines[start:end]
            boxes = [box for line in lines if (box := _TICK_BOX.match(line))]
            source = "\n".join(self.lines[n] for n in range(start, end) if n not in self._notes)
            if found := _MARKER.match(source):
                source = source[found.end() :]
            elif found := _CITATION.search(source):
                source = _CITATION.sub("", source).strip().removeprefix("- ")
            elif boxes:  # the comment is lost, and the note's link has the id too
                found = _NOTE_LINK.search("".join(lines))
            if text := _text_of(source := source.strip("\n")):
                ticked, name = any(box[1] for box in boxes), found[1] if found else None
                yield Block(name, question, text, source, range(start, end), heading, ticked)

    def span_of(self, block: Block) -> tuple[int, int]:
        """Returns the offsets of a block's answer in the file."""
        before = sum(len(line) + 1 for line in self.lines[: block.lines.start])
        start = max(before, "\n".join(self.lines).find(block.source, before))
        return start, start + len(block.source)

    def edited(self, added: Iterable[tuple[str, str]] = (), without: Iterable[Block] = ()) -> str:
        """Returns the file without some blocks, and with (question, Markdown) pairs added, each
        under its question. A heading that loses all its blocks goes too."""
        gone = {block.lines.start: block for block in without}
        staying = [block for block in self.blocks if block.lines.start not in gone]
        lines: list[str | None] = list(self.lines)
        emptied = {b.heading for b in gone.values() if b.question} - {b.heading for b in staying}
        for start in filter(None, emptied):
            lines[start : self._headings[start][0]] = [None] * (self._headings[start][0] - start)
        for number, line in enumerate(lines[:-1]):
            if line is None and not lines[number + 1]:
                lines[number + 1] = None
        for block in gone.values():
            lines[block.lines.start : block.lines.stop] = [None] * len(block.lines)
            if lines[block.lines.stop : block.lines.stop + 1] == [""]:
                lines[block.lines.stop] = None
        ends = {
            block.question: max(n for n in block.lines if self.lines[n].strip())
            for block in staying
        }
        sections: dict[str, str] = {}
        for question, source in added:
            if question in ends:
                lines[ends[question]] = f"{lines[ends[question]]}\n\n{source}"
            else:
                sections.setdefault(question, f"## {plain(question)}")
                sections[question] += f"\n\n{source}"
        kept = "\n".join(line for line in lines if line is not None).rstrip()
        return "\n\n".join([kept, *sections.values()]) + "\n"
