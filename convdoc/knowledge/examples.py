"""Reads the model-written sentences that the kind classifier and the trimmer learn from."""

from functools import cache
from importlib.resources import files
from typing import NamedTuple


class Example(NamedTuple):
    label: str
    marked: str  # with braces round any padding

    @property
    def text(self) -> str:
        return self.marked.replace("{", "").replace("}", "")


@cache
def examples(multilingual: bool) -> list[Example]:
    """Returns the English examples, and the others too if the corpus is not all English."""
    names = ["english", "other"] if multilingual else ["english"]
    texts = ((files("convdoc.knowledge") / f"sentences/{n}.txt").read_text("utf-8") for n in names)
    lines = (line for text in texts for line in text.splitlines() if not line.startswith("#"))
    return [Example(*line.split("|")) for line in lines]
