import pytest

from convdoc.config import ReaderConfig, ResponderConfig
from convdoc.stages.batch_size import training_for


@pytest.mark.parametrize(
    ("section", "examples", "expected"),
    [
        (ReaderConfig(), 600, (5, 3e-5)),
        (ReaderConfig(), 2640, (16, 5e-5)),
        (ReaderConfig(), 19_110, (32, 5e-5)),
        (ReaderConfig(), 5_000_000, (128, 7e-5)),
        (ReaderConfig(batch_size=8), 19_110, (8, 3e-5)),
        (ReaderConfig(learning_rate=1e-5), 19_110, (32, 1e-5)),
        (ResponderConfig(), 2640, (16, 3e-5)),
        (ResponderConfig(), 19_110, (32, 5e-5)),
    ],
)
def test_auto_goes_by_the_corpus_and_leaves_what_the_job_gives(section, examples, expected):
    training = training_for(section, examples)
    assert (training.batch_size, training.learning_rate) == expected


def test_a_change_to_auto_does_not_inherit_the_sections_own_value():
    training = training_for(ReaderConfig(batch_size=3), 19_110, batch_size="auto", epochs=1)
    assert (training.batch_size, training.epochs) == (32, 1)


@pytest.mark.parametrize(("examples", "epochs"), [(600, 6), (5000, 4), (19_110, 2)])
def test_a_small_corpus_gets_more_epochs(examples, epochs):
    assert training_for(ReaderConfig(), examples).epochs == epochs
    assert training_for(ResponderConfig(), examples).epochs == 2
