import pytest

from halve import DefinitionError, Plan


def rounds(plan):
    return [list(bracket.rounds) for bracket in plan.brackets]


def test_totals():
    plan = Plan.hyperband(81)
    assert (plan.n_evaluations, plan.n_trials) == (206, 143)
    assert (plan.total_budget(), plan.total_budget(incremental=True)) == (1902, 1581)


def test_hyperband_options():
    assert rounds(Plan.hyperband(100, min_budget=10, n_brackets=2)) == [
        [(9, 11), (3, 33), (1, 100)],
        [(5, 33), (1, 100)],
    ]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [(9, 1), (3, 3), (1, 9)]),
        ({"max_budget": 4}, [(9, 1), (3, 4)]),
        ({"max_budget": 50}, [(9, 1), (3, 3), (1, 50)]),
        ({"min_budget": 10, "max_budget": 20}, [(9, 10), (3, 20)]),
        ({"min_budget": 10, "max_budget": 10}, [(9, 10)]),
    ],
)
def test_one_bracket_ends_at_its_maximum(options, expected):
    assert rounds(Plan.successive_halving(9, **options)) == [expected]


def test_arithmetic():
    a, b = Plan.flat(2, budget=5), Plan.of([(3, 1), (1, 5)])
    assert rounds(a + b * 2) == [[(2, 5)], [(3, 1), (1, 5)], [(3, 1), (1, 5)]]
    assert 2 * b == b + b == Plan.of(*b.brackets, *b.brackets)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Plan.hyperband(0), "max_budget must be at least 1"),
        (lambda: Plan.hyperband(8.5), "max_budget must be an int"),
        (lambda: Plan.hyperband(9, eta=1), "eta"),
        (lambda: Plan.hyperband(9, min_budget=10), "min_budget"),
        (lambda: Plan.hyperband(9, n_brackets=4), "n_brackets"),
        (lambda: Plan.flat(True), "n_trials"),
        (lambda: Plan.of(), "at least one bracket"),
        (lambda: Plan.of((9, 1)), "list of"),
        (lambda: Plan.of([(9, 3), (3, 3)]), "larger budget"),
        (lambda: Plan.flat(1) * 0, "repeats"),
        (lambda: Plan.auto(27, 26), "total_budget"),
        (lambda: Plan.hyperband(10**12), "limit"),
        (lambda: Plan.hyperband(10**5000), "limit"),
        (lambda: Plan.flat(1) * 10**12, "limit"),
        (lambda: Plan.auto(9, 10**15), "limit"),
    ],
)
def test_bad_plans(make, message):
    with pytest.raises(DefinitionError, match=message):
        make()
