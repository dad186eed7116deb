"""History marks: special tokens that show which clauses the conversation has already covered.

Each earlier expert turn is anchored in the document, and a mark is inserted before each of its
clauses. Marks depend only on the history, so they are the same in training and at inference.
"""

from collections.abc import Sequence
from functools import lru_cache

from convdoc.config import WindowConfig
from convdoc.corpus.records import Utterance
from convdoc.search.anchoring import THRESHOLD
from convdoc.search.store import LoadedDocument

MARK_TOKENS = ("<earlier>", "<last>", "<next>")
_EARLIER, _LAST, _NEXT = range(3)


def added_tokens(windowing: WindowConfig) -> tuple[str, ...]:
    return MARK_TOKENS if windowing.history_marks else ()


@lru_cache(maxsize=256)  # a conversation's questions repeat its turns
def _clauses_of(document: LoadedDocument, reply: str) -> range:
    """Returns the indexes of the clauses that the reply anchors in; a weak match gives none."""
    found = document.anchors.find(reply)
    return range(found[0], found[1] + 1) if found and found[2] >= THRESHOLD else range(0)


def marks(history: Sequence[Utterance], document: LoadedDocument) -> dict[int, int]:
    """Maps the index of each marked token, in order, to its mark's index in MARK_TOKENS."""
    replies = (turn["text"] for turn in history if turn["role"] == "expert")
    runs = [run for reply in replies if (run := _clauses_of(document, reply))]
    if not runs:
        return {}
    clauses = document.anchors.clauses
    kinds = {clause: _EARLIER for run in runs[:-1] for clause in run}
    kinds |= dict.fromkeys(runs[-1], _LAST)
    if document.ordered and runs[-1].stop < len(clauses):
        kinds.setdefault(runs[-1].stop, _NEXT)
    tokens = {clause: document.tokens_of(clauses[clause]) for clause in sorted(kinds)}
    return {found[0]: kinds[clause] for clause, found in tokens.items() if found}
