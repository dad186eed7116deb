import pytest

from convdoc.pipeline import choose_round
from convdoc.stages.adapt import Round
from convdoc.stages.evaluate import Evaluation
from convdoc.stages.result import ScoredRound


@pytest.mark.parametrize(
    ("scores", "keep", "expected"),
    [
        ([40, 55, 55, 50], "best", 1),
        ([40, 39, 12], "best", 0),
        ([40, 39, 12], "last", 2),
        ([None, None, None], "best", 2),
    ],
)
def test_the_earliest_best_round_is_kept_or_else_the_last(scores, keep, expected):
    rounds = [
        ScoredRound(Round(number, None), f1 and Evaluation(None, {"f1": f1}, []))
        for number, f1 in enumerate(scores)
    ]
    assert choose_round(rounds, keep).round.number == expected
