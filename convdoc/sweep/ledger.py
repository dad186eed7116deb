"""Records each trial's config and reports, so that a sweep can resume.

Ray Tune stores its own state as pickles, and restoring them could run arbitrary code from the
folder. A resumed sweep is therefore a new experiment to Tune, in which the trials that had ended
only replay their reports.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from convdoc.errors import FORMAT, check_format
from convdoc.storage import StoragePath


@dataclass
class TrialRecord:
    """One trial's config, status and reported scores."""

    number: int  # from 1, in the order in which the searcher proposed them
    config: dict[str, Any]
    status: str = "waiting"  # then "finished", "stopped early" or "failed"
    reports: list[dict[str, Any]] = field(default_factory=list)

    @property
    def ended(self) -> bool:
        """Whether the trial needs no rerun. A failed trial has not ended, so it is retried."""
        return self.status in ("finished", "stopped early")


class Ledger:
    """The records of a sweep's trials, stored in one JSON file."""

    def __init__(self, file: StoragePath) -> None:
        self.file = file
        stored = file.read_json() if file.exists() else {}
        check_format(stored.get("format", FORMAT), file)
        self.entries = [TrialRecord(**entry) for entry in stored.get("trials", ())]
        self.by_id: dict[str, TrialRecord] = {}  # keyed by Tune's ids, which change on resuming

    def enter(self, trial_id: str, config: Mapping[str, Any]) -> None:
        """Registers a proposed trial, and keeps its stored record if it ended with the same config.
        Call this in the order in which the searcher proposes trials."""
        if trial_id not in self.by_id:
            index = len(self.by_id)
            stored = self.entries[index] if index < len(self.entries) else None
            if not (stored and stored.ended and stored.config == config):
                self.entries[index : index + 1] = [TrialRecord(index + 1, dict(config))]
            self.by_id[trial_id] = self.entries[index]

    def save(self) -> None:
        self.file.write_json({"format": FORMAT, "trials": list(map(asdict, self.entries))})
