"""CNN/Daily Mail and SAMSum, for the writer. They have no documents.

An article is one expert turn. In a chat, whoever speaks first is the user, and the names stay in
the text because the summaries use them.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from convdoc.corpus.formats.fields import Clauses, hash_id
from convdoc.corpus.records import Conversation, Document, Role, Turn

_EXPERTS = ("agent", "assistant", "expert", "support")  # never the user, even if they speak first


def matches(record: Mapping[str, Any]) -> bool:
    return "article" in record or "dialogue" in record


def documents(record: Mapping[str, Any]) -> Iterator[tuple[Document, Clauses]]:
    yield from ()


def conversations(
    record: Mapping[str, Any], clauses: Mapping[str, Clauses]
) -> Iterator[Conversation]:
    utterances: list[tuple[Role, str]]
    if "article" in record:
        text, summary = record["article"], record["highlights"]
        utterances = [("expert", text)]
    else:
        text, summary = record["dialogue"], record["summary"]
        lines = [line.strip() for line in text.splitlines() if line.strip()]
        speakers = (line.partition(":")[0] for line in lines)
        user = next((name for name in speakers if name.casefold() not in _EXPERTS), "")
        utterances = [("user" if line.startswith(f"{user}:") else "expert", line) for line in lines]
    turns = [
        Turn(id=str(number), role=role, text=line, answer=None)
        for number, (role, line) in enumerate(utterances, 1)
    ]
    name = str(record.get("id") or hash_id(text))
    yield Conversation(id=name, domain=None, doc_id=None, turns=turns, summary=summary)
