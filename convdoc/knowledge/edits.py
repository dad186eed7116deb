"""Works out what a person did to a pages folder, and brings the entries into line with it.

The Markdown is the truth. An entry is found by its id, or by its text if the id was lost.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from convdoc.corpus.records import Conversation
from convdoc.corpus.words import wording
from convdoc.knowledge.entries import Entry, id_of, is_live, new_entry
from convdoc.knowledge.folder import REVIEW_FILE, PageRecord, PagesFolder
from convdoc.knowledge.markdown import Block, answer_of

_MATCHES = 0.8  # the share of words, and of citations, that shows a conversation to be the same
_Place = tuple[str, Block]  # a file's name, and a block in it


class Edits:
    """The entries and pages of a folder as a person has left them, and a line for each change."""

    def __init__(self, folder: PagesFolder, entries: Iterable[Entry]) -> None:
        self.changes: list[str] = []
        self.places: dict[str, _Place] = {}  # by entry id
        self._folder, entries = folder, list(entries)
        self._stale = {entry["id"] for entry in entries if entry["status"] == "stale"}
        strangers = self._locate(entries)
        self.pages = self._page_records(entries)
        standing = {record["topic"] for record in self.pages.values()}
        gone = {n: r["topic"] for n, r in folder.recorded_pages.items() if n not in self.pages}
        self.changes += [
            f"deleted the page {n}" for n, topic in gone.items() if topic not in standing
        ]
        self.deleted_topics = {*folder.manifest["deleted_topics"], *gone.values()} - standing
        self.entries = [changed for entry in entries for changed in self._follow(entry)]
        self.entries += self._added(strangers, {entry["id"] for entry in entries})

    def _locate(self, entries: list[Entry]) -> list[_Place]:
        """Fills `places`, and returns the blocks that belong to no entry."""
        files = {**self._folder.pages, REVIEW_FILE: self._folder.review}
        homes = defaultdict(set)
        for entry in entries:
            homes[entry["id"]].add(entry["file"])
        blocks = [(name, block) for name, file in files.items() for block in file.blocks]
        # Of two copies, one on a page wins over a draft, and then the one that has not moved.
        blocks.sort(key=lambda b: (b[0] == REVIEW_FILE, b[0] not in homes.get(b[1].id or "", ())))
        others = []
        for name, block in blocks:
            if block.id and block.id in homes and block.id not in self.places:
                self.places[block.id] = name, block
            else:
                others.append((name, block))
        unclaimed = {wording(block.text): (name, block) for name, block in reversed(others)}
        by_file: dict[str, list[tuple[str, _Place]]] = defaultdict(list)
        for text, (name, block) in unclaimed.items():
            by_file[name] += [(text, (name, block))] * (not block.id)
        for entry in entries:
            is_lost = entry["file"] and entry["id"] not in self.places
            if is_lost and (place := unclaimed.pop(wording(entry["text"]), None)):
                self.places[entry["id"]] = place
        for entry in entries:  # without their comments, the answers to one question run together
            if entry["file"] and entry["id"] not in self.places:
                own = f" {wording(entry['text'])} "
                for text, (name, block) in by_file[entry["file"]]:
                    if name != REVIEW_FILE and own in f" {text} ":
                        self.places[entry["id"]] = name, block._replace(text=entry["text"])
        return list(unclaimed.values())[::-1]

    def _page_records(self, entries: list[Entry]) -> dict[str, PageRecord]:
        """A new file that holds entries of a page that is gone is that page, renamed."""
        folder, recorded = self._folder, self._folder.recorded_pages
        renamed: dict[str, str] = {}
        for entry in entries:
            if (old := entry["file"] or "") in recorded and old not in folder.pages:
                now = self.places.get(entry["id"], (None,))[0]
                if now in folder.pages and now not in recorded:
                    renamed.setdefault(now, recorded[old]["topic"])
        records = {}
        for name, page in folder.pages.items():
            if name in recorded:
                edited = recorded[name]["edited"] or not folder.is_untouched(name)
                records[name] = PageRecord(topic=recorded[name]["topic"], edited=edited)
            else:
                records[name] = PageRecord(topic=renamed.get(name, page.title or name), edited=True)
                self.changes.append(f"{'renamed a page to' if name in renamed else 'added'} {name}")
        return records

    def _follow(self, entry: Entry) -> Iterator[Entry]:
        """Yields the entry as it is now, after its old wording if a person replaced that."""
        label, place = f"entry {entry['id']}", self.places.get(entry["id"])
        # An update that was interrupted may have written an entry without recording where.
        is_written = place and (place[0] != REVIEW_FILE or entry["status"] == "draft")
        waits = not entry["file"] and entry["status"] != "deleted" and not is_written
        if entry["id"] in self._stale or waits:
            yield entry
            return
        if not place:
            if entry["file"] == REVIEW_FILE and REVIEW_FILE not in self._folder.files:
                yield entry | {"file": None}  # deleting the whole list decides nothing
                return
            if entry["file"]:
                self.changes.append(f"deleted {label} from {entry['file']}")
            yield entry | {"status": "deleted", "file": None}
            return
        name, block = place
        if wording(block.text) != wording(entry["text"]):
            self.changes.append(f"changed {label} in {name}")
            yield entry | {"id": id_of(label + entry["said"]), "status": "replaced", "file": None}
            entry = entry | {"text": block.text, "said": block.text, "edited": True}
            entry = entry | {"vector": None, "gap": None}
        if block.question != entry["question"]:
            edited = entry["edited"] or bool(entry["question"])
            entry = entry | {"question": block.question, "edited": edited}
        if name != REVIEW_FILE:
            if entry["file"] not in (name, None):
                self.changes.append(f"moved {label} to {name}")
                entry = entry | {"edited": True}
            yield entry | {"status": "published", "file": name, "topic": self.pages[name]["topic"]}
        elif block.ticked:
            self.changes.append(f"accepted {label}")
            yield entry | {"status": "published", "file": None, "edited": True}
        else:
            changed = block.source.split() != answer_of(entry).split()
            edited = entry["edited"] or changed or entry["file"] not in (name, None)
            yield entry | {"status": "draft", "file": name, "edited": edited}

    def _added(self, strangers: list[_Place], taken: set[str]) -> Iterator[Entry]:
        """Yields an entry for each answer that a person wrote on a page."""
        for name, block in strangers:
            identity = block.id or id_of(block.text)
            if identity not in taken and (block.id or name != REVIEW_FILE):
                taken.add(identity)
                self.places[identity] = name, block
                self.changes.append(f"added entry {identity} to {name}")
                record = self.pages.get(name)
                yield new_entry(
                    block.text,
                    id=identity,
                    status="published" if record else "draft",
                    file=name,
                    topic=record and record["topic"],
                    question=block.question,
                    edited=True,
                )


def with_stale_marked(edits: Edits, conversations: Iterable[Conversation]) -> list[Entry]:
    """Marks the entries that can be made again from `conversations`, and that no person has
    touched. Ids alone do not show that these are the old conversations, since exports reuse ids."""
    cited = defaultdict(list)
    for entry in edits.entries:
        for source in entry["sources"]:
            cited[source["conversation"]].append(
                (entry["id"], set(wording(source["text"]).split()))
            )
    given, citations, unmatched = set(), 0, list[str]()
    for conversation in conversations:
        given.add(conversation["id"])
        if own := cited.get(conversation["id"]):
            words = set(wording(" ".join(turn["text"] for turn in conversation["turns"])).split())
            unmatched += [name for name, said in own if len(said & words) < _MATCHES * len(said)]
            citations += len(own)
    # If nearly all citations hold, the rest are messages that the new settings leave out.
    kept = set(unmatched) if len(unmatched) > (1 - _MATCHES) * citations else set()

    def is_stale(entry: Entry) -> bool:
        page = edits.pages.get(entry["file"] or "")
        untouched = not entry["edited"] and not (page and page["edited"])
        live = is_live(entry) and entry["id"] not in kept
        return live and untouched and given.issuperset(entry["conversations"])

    return [entry | {"status": "stale"} if is_stale(entry) else entry for entry in edits.entries]
