from pathlib import Path

import pytest

from convdoc import ConvdocError
from convdoc.sweep.space import job_with, load_space
from tests.tiny import EXAMPLE

SPACES = Path(__file__).parents[2] / "tune_spaces"
ON_EXAMPLE = [f"tune.job={EXAMPLE / 'job.yaml'}", f"data={EXAMPLE}"]
VALIDATED = "validation={documents: test-documents.jsonl, conversations: test-conversations.jsonl}"


def space(key, *overrides, values="{choice: [1, 2]}"):
    return load_space(
        SPACES / "n-best.yaml", [*ON_EXAMPLE, f"tune.space={{{key}: {values}}}", *overrides]
    )


@pytest.mark.parametrize("file", sorted(SPACES.glob("*.yaml")), ids=lambda file: file.stem)
def test_each_shipped_space_pins_a_recipe_in_which_its_settings_act(file):
    job, search = load_space(file, [*ON_EXAMPLE, VALIDATED])
    if {"adapt.th_prob", "adapt.n_best"} & search.space.keys():
        assert job.adapt.th_anchor is None
    for key, values in search.space.items():
        assert job_with(job, {key: values.extremes()[0]}) != job_with(
            job, {key: values.extremes()[-1]}
        )


def test_a_space_changes_its_job_and_overrides_change_both():
    job, _ = space("adapt.n_best", "adapt.rounds=3")
    assert (job.adapt.held_out, job.adapt.th_anchor, job.adapt.rounds) == (0.2, None, 3)


@pytest.mark.parametrize(
    ("key", "overrides", "message"),
    [
        ("adapt.n_bst", [], "the nearest key is adapt.n_best"),
        ("adapt.n_best", ["adapt=null"], "the job has no adapt"),
        ("adapt.n_best", ["adapt.rounds=0"], "adapt.rounds is 0"),
        ("adapt.discriminator.learning_rate", ["source=null"], "the job has no source"),
        ("adapt.discriminator.learning_rate", ["adapt.discriminator=null"], "discriminator is off"),
        (
            "adapt.discriminator.learning_rate",
            ["adapt.discriminator.on_written=false"],
            "takes adapt.discriminator.on_written=true",
        ),
        (
            "adapt.discriminator.on_written",
            ["target.documents=test-documents.jsonl", "adapt.documents=real"],
            "adapts on real documents",
        ),
        ("reader.learning_rate", ["source=null"], "does not train on a source"),
        (
            "writer.learning_rate",
            ["target.documents=test-documents.jsonl"],
            "nothing trains on written",
        ),
        ("responder.learning_rate", [], "tune.metric=bleu"),
        ("reader.epochs", [VALIDATED, "tune.metric=rouge_1"], "does not bear on the writer"),
        ("test.share", [], "does not bear on the validation score"),
        ("adapt.held_out", [], "would not compare"),
        ("adapt.th_prob", [], "adapt.th_prob: got 2"),
        ("adapt.n_best", ["adapt.keep=last"], "give the job a validation set"),
        ("adapt.n_best", ["tune.serach=grid"], "the nearest valid one is tune.search"),
    ],
)
def test_a_search_that_cannot_work_is_refused(key, overrides, message):
    with pytest.raises(ConvdocError, match=message):
        space(key, *overrides)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ("{uniform: [0.1, 0.9]}", "a grid cannot cover"),
        ("{loguniform: [0, 1]}", "above 0"),
        ("{}", "give one of"),
        ("[0.1, 0.9]", r"adapt.th_prob: got \[0.1, 0.9\]"),
    ],
)
def test_a_bad_range_is_refused(values, message):
    with pytest.raises(ConvdocError, match=message):
        space("adapt.th_prob", values=values)


def test_fractions_of_a_whole_number_are_refused():
    with pytest.raises(ConvdocError, match="n_best is a whole number"):
        space("adapt.n_best", "tune.search=random", values="{uniform: [5, 20]}")
