import itertools

import pytest

from halve import Plan
from halve._model.plan import continuation

TOPS = [1, 2, 3, 4, 5, 9, 13, 27, 52, 100, 1000]


def cases():
    for top, incremental in itertools.product(TOPS, [False, True]):
        lows = {1, top // 5, top // 3, top // 2, top // 2 + 1, top} - {0}
        for low, times in itertools.product(lows, [1, 1.1, 1.5, 2, 2.4, 3.3, 5, 7.7, 20, 41, 50, 333]):
            yield top, int(top * times), low, incremental


def test_it_never_overspends_and_leaves_less_than_one_evaluation():
    for top, total, low, incremental in cases():
        plan = Plan.auto(top, total, min_budget=low, incremental=incremental)
        assert 0 <= total - plan.total_budget(incremental) < top
        assert plan.budgets[0] >= low
        assert {bracket.rounds[-1].budget for bracket in plan.brackets} == {top}
        assert Plan.of(*plan.brackets) == plan  # which checks that the rounds make sense


def test_a_larger_total_appends_to_the_recorded_brackets():
    for top, total, low, incremental in cases():
        old = Plan.auto(top, total, min_budget=low, incremental=incremental)
        for more in (1, top, 30 * top + 1):
            wanted = Plan.auto(top, total + more, min_budget=low, incremental=incremental)
            new = continuation(old, wanted, is_chosen=False)
            assert new.brackets[: len(old.brackets)] == old.brackets
            assert 0 <= total + more - new.total_budget(incremental) < top


def test_it_screens_at_a_ninth_and_later_at_a_third():
    plan = Plan.auto(81, 81 * 100)
    assert plan.budgets == (9, 27, 81)
    assert plan.brackets[0].rounds == ((12, 9), (1, 81))
    assert plan.brackets[-1].rounds[0].budget > 9


@pytest.mark.parametrize("low", [6, 10])
def test_it_does_not_screen_when_that_costs_nearly_as_much(low):
    assert Plan.auto(10, 100, min_budget=low) == Plan.flat(10, budget=10)
