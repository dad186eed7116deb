"""Measures how many personal details masking finds, and how much harmless text it removes.

    python benchmarks/masking.py --data DIR [--messages FILE] [--develop] [PART ...]

DIR has pii/presidio-synthetic.jsonl.gz, and chats/NAME.csv.gz with NAME.details.json beside each.
A part of each corpus was used to develop masking. --develop scores that part and prints the misses;
without it, the rest is scored. A detail counts as masked only if none of its words is left.
"""

import argparse
import gzip
import json
import re
import time
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from convdoc.config import MaskConfig
from convdoc.corpus.reading import CorpusReader
from convdoc.corpus.records import Conversation, Role, Turn
from convdoc.corpus.words import PLACEHOLDER
from convdoc.device import Device
from convdoc.models.tokenizer import load_tokenizer
from convdoc.privacy.detail import words_of
from convdoc.privacy.detector import Detector
from convdoc.privacy.masking import mask_corpus
from convdoc.privacy.vocabulary import is_common
from convdoc.stages.mask import CONVERSATIONS_PER_BLOCK

Figures = dict[str, Any]

MESSAGES = Path(__file__).parent / "cases/messages.txt"
_PRESIDIO_KINDS = """
PERSON STREET_ADDRESS ZIP_CODE EMAIL_ADDRESS PHONE_NUMBER IP_ADDRESS CREDIT_CARD IBAN_CODE US_SSN
US_DRIVER_LICENSE
"""
_DEVELOPED_CHATS = 80  # this many chats at the start of each corpus are the development set


@cache
def detector() -> Detector:
    return Detector(MaskConfig().detector, MaskConfig().embedder, None, Device())


def masked(
    conversations: Sequence[Conversation],
    apart: bool = False,
    manual: dict[str, str] | None = None,
    keep: Sequence[str] = (),
) -> list[Conversation]:
    """Masks the conversations as one corpus, or with `apart`, each as a corpus of its own."""
    size = 256 if apart else CONVERSATIONS_PER_BLOCK
    slices = (conversations[first : first + size] for first in range(0, len(conversations), size))
    found = [details for some in slices for details in detector().predict(some)]
    detected = list(zip(conversations, found, strict=True))
    common = partial(is_common, load_tokenizer(MaskConfig().detector))
    corpora = [[one] for one in detected] if apart else [detected]
    return [c for own in corpora for c in mask_corpus(own.copy, manual or {}, keep, common)]


def masked_messages(messages: Sequence[tuple[Role, str]]) -> list[str]:
    conversations = [
        Conversation(
            id="1",
            domain=None,
            doc_id=None,
            turns=[Turn(id="1", role=role, text=text, answer=None)],
            summary=None,
        )
        for role, text in messages
    ]
    return [conversation["turns"][0]["text"] for conversation in masked(conversations, apart=True)]


def is_gone(detail: str, original: str, details: Sequence[str], result: str) -> bool:
    """Whether the detail's words are all masked, apart from their uses outside `details`."""
    outside = Counter(words_of(original)) - Counter(words_of(" ".join(details)))
    left = Counter(words_of(PLACEHOLDER.sub(" ", result))) - outside
    return left.keys().isdisjoint(words_of(detail))


def messages(options: argparse.Namespace) -> Figures:
    """Scores lines of the form KIND|u or e|TEXT, where u is a user and e an expert. Text in {...}
    must be masked, or kept if KIND is `public`."""
    lines = options.messages.read_text("utf-8").splitlines()
    cases = [line.split("|", 2) for line in lines if not line.startswith("#")]
    roles: dict[str, Role] = {"u": "user", "e": "expert"}
    originals = [(roles[speaker], re.sub("[{}]", "", text)) for _, speaker, text in cases]
    counts, errors = Counter[str](), []
    for (kind, _, text), (_, original), result in zip(
        cases, originals, masked_messages(originals), strict=True
    ):
        marked = re.findall(r"\{(.*?)\}", text)
        for own in marked:
            right = own in result if kind == "public" else is_gone(own, original, marked, result)
            name = "public" if kind == "public" else "details"
            counts.update({name: 1, f"{name}_right": right})
            errors += [f"{own} <- {result}"] * (not right)
    return dict(counts) | {"errors": errors}


def presidio(options: argparse.Namespace) -> Figures:
    """Scores the Presidio texts, split by template so that test and development share no
    wording."""

    def developed(record: dict[str, Any]) -> bool:
        text = record["text"]
        for span in sorted(record["spans"], key=lambda span: -span["start"]):
            text = text[: span["start"]] + text[span["end"] :]
        return zlib.crc32(re.sub(r"\W", "", text).lower().encode()) % 3 != 2

    with gzip.open(options.data / "pii/presidio-synthetic.jsonl.gz", "rt") as lines:
        records = [r for r in map(json.loads, lines) if developed(r) == options.develop]
    results = masked_messages([("user", record["text"]) for record in records])
    total, right, errors = Counter[str](), Counter[str](), []
    for record, result in zip(records, results, strict=True):
        spans = [(s["kind"], record["text"][s["start"] : s["end"]]) for s in record["spans"]]
        spans = [(kind, own) for kind, own in spans if kind in _PRESIDIO_KINDS.split()]
        for kind, own in spans:
            gone = is_gone(own, record["text"], [text for _, text in spans], result)
            total[kind] += 1
            right[kind] += gone
            errors += [f"{own} <- {result}"] * (not gone)
    by_kind = {kind: f"{right[kind]} of {count}" for kind, count in total.most_common()}
    return {"details": total.total(), "masked": right.total(), **by_kind, "errors": errors}


def _occurrences(details: Sequence[str], conversations: Sequence[Conversation]) -> Iterator[str]:
    pattern = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, details))})(?!\w)", re.I)
    for turn in (turn for conversation in conversations for turn in conversation["turns"]):
        yield from (f"{found[0]} <- {turn['text']}" for found in pattern.finditer(turn["text"]))


def chats(options: argparse.Namespace) -> Figures:
    figures: Figures = {"errors": []}
    detector()  # loading is not timed
    for listed in sorted(options.data.glob("chats/*.details.json")):
        name, details = listed.name.partition(".")[0], json.loads(listed.read_text())
        read = list(CorpusReader(None).conversations(str(listed.with_name(f"{name}.csv.gz"))))
        read = read[:_DEVELOPED_CHATS] if options.develop else read[_DEVELOPED_CHATS:]
        began = time.perf_counter()
        private = masked(read)
        seconds, turns = time.perf_counter() - began, sum(len(c["turns"]) for c in read)
        left = list(_occurrences(details, private))
        pairs = (
            zip(a["turns"], b["turns"], strict=True) for a, b in zip(read, private, strict=True)
        )
        changed = [
            (a["text"], b["text"]) for own in pairs for a, b in own if a["text"] != b["text"]
        ]
        unlisted = [b for a, b in changed if not any(detail in a.lower() for detail in details)]
        figures["errors"] += [*left, *(f"no listed detail: {text}" for text in set(unlisted))]
        figures[name] = {
            "occurrences": sum(1 for _ in _occurrences(details, read)),
            "left": len(left),
            "turns": turns,
            "changed_without_a_listed_detail": len(unlisted),
            "turns_per_second": round(turns / seconds, 1),
        }
    return figures


def main() -> None:
    parts = {part.__name__: part for part in (messages, presidio, chats)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--data", required=True, type=Path)
    parser.add_argument("--messages", type=Path, default=MESSAGES)
    parser.add_argument("--develop", action="store_true")
    options = parser.parse_args()
    for name in options.parts or parts:
        figures = parts[name](options)
        errors = figures.pop("errors")
        print(json.dumps({name: figures}), *errors if options.develop else (), sep="\n", flush=True)


if __name__ == "__main__":
    main()
