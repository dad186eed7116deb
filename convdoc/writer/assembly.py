"""Joins a topic's highlights, each sentence once, into the document that the reader adapts on.

Unlike a published page, this document keeps the experts' questions, since replies must anchor in
it.
"""

import re
from collections.abc import Iterable

import pyarrow as pa

from convdoc.corpus.clauses import clauses, sentences
from convdoc.corpus.records import CONVERSATIONS, Document
from convdoc.corpus.words import wording

HIGHLIGHTS = pa.schema(
    [
        *((name, pa.string()) for name in ("id", "topic", "text", "reference", "copied")),
        CONVERSATIONS.field("turns"),
    ]
)


def assemble(topic: str, highlights: Iterable[str]) -> Document:
    """Builds the topic's document, with a line for each reply and no repeated sentence.

    Sentences that differ only in case, spacing or punctuation count as repeated.
    """
    seen = {""}
    lines = []
    for line in (line for text in highlights for line in text.splitlines()):
        new = []
        for sentence in sentences(line):
            if (key := wording(sentence)) not in seen:
                seen.add(key)
                new += sentence.split()
        lines += [" ".join(new)] if new else []
    text = "\n".join(lines)
    return Document(
        id=topic, domain=None, title=title_of(topic), text=text, clauses=clauses(text), ordered=True
    )


def title_of(topic: str) -> str:
    return re.sub(r"#\d+(_\d+)?$", "", topic) or topic  # Doc2Dial numbers its pages' versions
