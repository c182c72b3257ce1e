"""Samplers that users write."""

import pytest
from support.ask_tell import column, constant, run

import halve
from halve import Float

SPACE = {"x": Float(-5, 5)}


class Own:
    def __init__(self, propose, learns=True):
        self.propose, self.learns = propose, learns


def climb(request):
    best = min(request.history, key=lambda evaluation: evaluation.score, default=None)
    centre = best.config["x"] if best else 0.0
    return {"x": min(max(request.rng().gauss(centre, 0.5), -5), 5)}


def test_a_sampler_learns_from_the_history_and_repeats_itself():
    first, again = (run(SPACE, lambda config, _: abs(config["x"] - 3), 60, Own(climb)) for _ in range(2))
    assert first.best.score < 0.05
    assert first.evaluations == again.evaluations


@pytest.mark.parametrize("learns, expected", [(True, [0, 1, 2, 3]), (False, [0, 0, 0, 0])])
def test_only_a_sampler_that_learns_sees_the_history(learns, expected):
    seen = []

    def propose(request):
        seen.append(len(request.history))
        return {"x": request.index}

    assert column(run(SPACE, constant, 4, Own(propose, learns)), "x") == [0, 1, 2, 3]
    assert seen == expected


def test_a_repeated_config_is_replaced():
    assert len(set(column(run(SPACE, constant, 5, Own(lambda request: {"x": 1.0})), "x"))) == 5


@pytest.mark.parametrize("proposal", [{"x": 6}, {}, {"x": 1, "y": 2}, None])
def test_a_config_outside_the_space_is_refused(proposal):
    with pytest.raises(halve.SpaceError, match="Own proposed"):
        run(SPACE, constant, 1, Own(lambda request: proposal))
