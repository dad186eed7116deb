"""Renders the files around the pages: the index, the sources, the drafts' notes and the gaps."""

import html
from collections.abc import Iterable, Mapping
from textwrap import shorten
from urllib.parse import quote

from convdoc.corpus.manuals.builder import NO_DOCUMENT
from convdoc.corpus.manuals.markdown import SOURCES
from convdoc.knowledge.entries import Entry, is_live
from convdoc.knowledge.markdown import TICK_BOX, file_stem, plain
from convdoc.writer.assembly import title_of

REVIEW_HEADER = f"""{NO_DOCUMENT}

# Drafts to review

This file is private. Correct a draft if need be, and tick its box as `[x]`; the next
`convdoc write` moves it to its page. A draft that you delete does not come back.
"""
CHANGES_HEADER = f"{NO_DOCUMENT}\n\n# Changes\n\n"


def counted(count: int, noun: str = "conversation") -> str:
    plural = noun[:-1] + "ies" if noun.endswith("y") else noun + "s"
    return f"{count:,} {noun if count == 1 else plural}"


def support_of(entry: Entry) -> str:
    """Says how often and when an entry was said."""
    days = " to ".join(dict.fromkeys(filter(None, (entry["first"], entry["last"]))))
    return ", ".join(filter(None, (counted(len(entry["conversations"])), days)))


def link_to(name: str, title: str) -> str:
    return f"- [{plain(title)}]({quote(name)})"


def index(titles: Mapping[str, str], heading: str) -> str:
    """Renders the index from the pages' titles by file name."""
    links = [link_to(name, title) for name, title in titles.items()]
    return "\n".join([NO_DOCUMENT, "", f"# {plain(heading)}", "", *links]) + "\n"


def draft_note(entry: Entry, by_id: Mapping[str, Entry]) -> str:
    """Renders a draft's tick box, with its page, its support and why it needs a person."""
    note = f"{TICK_BOX} For *{plain(title_of(entry['topic'] or ''))}*; {support_of(entry)}."
    note += f" {entry['reason'].capitalize()}." if entry["reason"] else ""
    note += "".join(f" Asked as \u201c{plain(shorten(q, 160))}\u201d" for q in entry["asked"][:1])
    note += f" ([sources]({SOURCES}/{quote(file_stem(entry['topic'] or ''))}.html#{entry['id']}))."
    for other in filter(None, map(by_id.get, entry["conflicts"])):
        if is_live(other):
            where = "A published entry" if other["status"] == "published" else "Another draft"
            note += f" {where} says \u201c{plain(other['text'])}\u201d ({support_of(other)})."
    return note


def sources_page(title: str, entries: Iterable[Entry]) -> str:
    escape = html.escape
    parts = [NO_DOCUMENT, '<meta charset="utf-8">']
    parts.append(f"<title>{escape(title)}</title><h1>{escape(title)}: sources</h1>")
    for entry in entries:
        parts.append(f'<h3 id="{entry["id"]}">{escape(entry["text"])}</h3>')
        parts.append(f"<p>{entry['status'].capitalize()}; {support_of(entry)}.</p><ul>")
        for source in entry["sources"]:
            citation = f"{source['conversation']}, turn {source['turn']}: {source['text']}"
            parts.append(f"<li>{escape(citation)}</li>")
        parts.append("</ul>")
        parts += [f"<p>Asked as: {escape(question)}</p>" for question in entry["asked"]]
    return "\n".join(parts) + "\n"


def gap_report(entries: Iterable[Entry]) -> str:
    """Lists the entries that have a gap, the most frequent first."""
    lines = []
    for number, entry in enumerate(entries, 1):
        gap = entry["gap"]
        assert gap
        support = f"({support_of(entry)}; entry {entry['id']})"
        lines += ["", f"{number}. *{gap['kind'].capitalize()}:* {plain(entry['text'])} {support}"]
        if gap["passage"]:
            indent = " " * len(f"{number}. ")
            lines.append(f"{indent}- {plain(gap['doc_id'] or '')} says: {plain(gap['passage'])}")
    opening = "The most frequent first." if lines else "Nothing was found."
    title = "# What the manual lacks or contradicts"
    return "\n".join([NO_DOCUMENT, "", title, "", opening, *lines]) + "\n"
