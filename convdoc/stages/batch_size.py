"""Chooses the batch size, the learning rate and the epochs that a job leaves on auto.

They follow from the number of examples alone, so results do not depend on the hardware. A larger
corpus can afford a batch that fills a GPU, and still has hundreds of steps in an epoch.
"""

from convdoc.config import AdaptConfig, ReaderConfig, ResponderConfig, TrainingConfig, WriterConfig

# (minimum number of examples, batch size, learning rate)
_BY_EXAMPLES = ((128_000, 128, 7e-5), (32_000, 64, 7e-5), (8000, 32, 5e-5), (2000, 16, 5e-5))
_SMALLEST_BATCH, _SMALLEST_RESPONDER_BATCH = 5, 16
_BASE_LEARNING_RATE = 3e-5
_EPOCHS = ((12_000, 2), (4000, 4), (0, 6))  # (minimum number of examples, the reader's epochs)


def _epochs_for(examples: int) -> int:
    return next(epochs for least, epochs in _EPOCHS if examples >= least)


def epochs_in_a_round(settings: AdaptConfig, labels: int, on_written: bool) -> int:
    """On a manual, the default two rounds add up to the epochs for a source of that size."""
    automatic = 1 if on_written else _epochs_for(labels) // 2
    return automatic if settings.epochs == "auto" else settings.epochs


def training_for(
    section: ReaderConfig | WriterConfig | ResponderConfig, examples: int, **changes: object
) -> TrainingConfig:
    """Returns the section's training settings with `changes` applied and every auto resolved."""
    requested = section.model_dump(include={"batch_size", "learning_rate", "epochs"}) | changes
    batch_size = (
        _SMALLEST_RESPONDER_BATCH if isinstance(section, ResponderConfig) else _SMALLEST_BATCH
    )
    learning_rate = _BASE_LEARNING_RATE
    if requested["batch_size"] == "auto":
        larger = (row[1:] for row in _BY_EXAMPLES if examples >= row[0] and row[1] > batch_size)
        batch_size, learning_rate = next(larger, (batch_size, learning_rate))
    chosen = {
        "batch_size": batch_size,
        "learning_rate": learning_rate,
        "epochs": _epochs_for(examples),
    }
    explicit = {name: value for name, value in requested.items() if value != "auto"}
    return section.subset(TrainingConfig, **chosen | explicit)
