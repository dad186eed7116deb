"""One module per input format. To add one, write a module like these and list it in FORMATS."""

from collections.abc import Iterable, Mapping
from typing import Any, Protocol

from convdoc.corpus.formats import coqa, doc2dial, native, squad, summaries
from convdoc.corpus.formats.fields import Clauses
from convdoc.corpus.records import Conversation, Document


class Format(Protocol):
    """The functions that each input format's module provides."""

    def matches(self, record: Mapping[str, Any]) -> bool:
        """Whether a record, with its keys in lower case, is of this format."""

    def documents(self, record: Mapping[str, Any]) -> Iterable[tuple[Document, Clauses]]:
        """Yields a record's documents, each with its clauses keyed by the ids that labels use."""

    def conversations(
        self, record: Mapping[str, Any], clauses: Mapping[str, Clauses]
    ) -> Iterable[Conversation]:
        """Yields a record's conversations. Answers need only offsets; their text is added later."""


FORMATS: tuple[Format, ...] = (doc2dial, coqa, squad, summaries, native)
