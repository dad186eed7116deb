"""What a stage reports while it works. Only the driver draws progress and writes TensorBoard."""

from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Event:
    """A note for the terminal, or progress: `done` of `total` rows or training steps."""

    done: int = 0
    total: int = 0
    scalars: dict[str, float] = field(default_factory=dict)  # metrics since the last event
    note: str = ""
    finished_phase: str = ""  # the name of a training phase whose model has been exported


Emit = Callable[[Event], None]
WAITING_FOR_RESOURCES = Event(note="still waiting for room on the cluster")
