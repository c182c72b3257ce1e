import math
import subprocess
import sys

import pytest

from halve import hyperband_brackets, promote_top_k, random_search_configs, successive_halving_schedule


@pytest.mark.parametrize(
    ("arguments", "rounds"),
    [
        ((27, 1, 3), [(27, 1), (9, 3), (3, 9), (1, 27)]),
        ((27, 2, 3), [(27, 2), (9, 6), (3, 18), (1, 54)]),
        ((10, 1, 3), [(10, 1), (3, 3), (1, 9)]),
        ((18, 1, 3), [(18, 1), (6, 3), (2, 9), (1, 27)]),
        ((2, 1, 3), [(2, 1), (1, 3)]),
        ((1, 5, 3), [(1, 5)]),
        ((0, 1, 3), []),
        ((9, 0, 3), []),
        ((9, 1, 1), []),
    ],
)
def test_halving(arguments, rounds):
    assert successive_halving_schedule(*arguments) == rounds


def test_the_canonical_hyperband_table():
    brackets = hyperband_brackets(81, 3)
    starts = [(b.s, b.n_configs, b.min_budget) for b in brackets]
    assert starts == [(4, 81, 1), (3, 34, 3), (2, 15, 9), (1, 8, 27), (0, 5, 81)]
    assert [b.rounds[-1] for b in brackets] == [(1, 81), (1, 81), (1, 81), (2, 81), (5, 81)]
    assert brackets[1].rounds == ((34, 3), (11, 9), (3, 27), (1, 81))
    assert brackets[4].rounds == ((5, 81),)


def test_no_bracket_is_lost_to_floats():
    assert [b.n_configs for b in hyperband_brackets(243, 3)] == [243, 98, 41, 18, 9, 6]
    assert [b.n_configs for b in hyperband_brackets(1000, 10)] == [1000, 134, 20, 4]
    assert [n for n, _ in hyperband_brackets(343, 7)[0].rounds] == [343, 49, 7, 1]
    assert [budget for _, budget in hyperband_brackets(100, 3)[0].rounds] == [1, 3, 11, 33, 100]


def test_bad_arguments():
    assert hyperband_brackets(0, 3) == hyperband_brackets(9, 1) == random_search_configs(0, 2, 1) == []
    with pytest.raises(TypeError):
        hyperband_brackets(81.0, 3)


def test_promotion():
    assert promote_top_k([0.5, 0.9, 0.5, 0.7], 3) == [1, 3, 0]
    assert promote_top_k([math.nan, -math.inf, 1, math.nan], 9) == [2, 1, 0, 3]
    assert promote_top_k([1, 2], 0) == promote_top_k([1, 2], -1) == []


@pytest.mark.parametrize("seed", [0, 1, 42, -1, 2**70])
@pytest.mark.parametrize("n", [1, 7, 49, 1000])
def test_the_hypercube_meets_each_stratum_once(n, seed):
    for column in zip(*random_search_configs(n, 3, seed), strict=True):
        assert sorted(math.floor(value * n) for value in column) == list(range(n))


def test_the_hypercube_follows_its_seed():
    assert (
        random_search_configs(5, 2, 42) == random_search_configs(5, 2, 42) != random_search_configs(5, 2, 43)
    )


def test_schedules_need_only_the_standard_library():
    code = (
        "import sys; before = set(sys.modules); from halve import hyperband_brackets; "
        "print({m.split('.')[0] for m in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "{'halve'}"
