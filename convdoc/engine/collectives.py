"""The collectives that the training loop needs. With one worker they do nothing."""

from dataclasses import dataclass

from torch import Tensor, distributed


@dataclass(frozen=True)
class ProcessGroup:
    """This worker's rank and the world size, with collectives over all ranks."""

    rank: int = 0
    size: int = 1

    def all_reduce(self, tensor: Tensor) -> None:
        """Sums `tensor` over all ranks, in place."""
        if self.size > 1:
            distributed.all_reduce(tensor)
