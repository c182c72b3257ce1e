"""The tree's arithmetic, against values from BUTChC 0.6.1 where it has the same rule."""

import random
from collections import Counter

import pytest

from halve import Branch, Choice, Float, Int
from halve._space.parser import parse_space
from halve.samplers._tree.model import BudgetModel, Ranks, fresh_learners


def learners(space):
    return fresh_learners(parse_space(space), lambda_=2.0, alpha=3.0)


def learner(parameter):
    return learners({"p": parameter})[0]


def test_a_fresh_archive_is_an_even_grid():
    archive = learner(Float(0, 1))
    assert sorted(archive.units) == pytest.approx([i / 24 for i in range(25)])
    assert archive.width == pytest.approx(0.167305, abs=1e-6)


def test_weights_after_one_result():
    archive = learner(Float(0, 1))
    archive.add(0.3, 1.0)
    assert archive.weights.each == pytest.approx([0.021386] * 24 + [0.486740], abs=1e-6)


def test_weights_of_a_full_archive():
    archive = learner(Float(0, 1))
    for score in random.Random(0).sample(range(60), 60):
        archive.add(score / 100, score)
    each = archive.weights.each
    assert archive.units == pytest.approx([score / 100 for score in range(35, 60)])
    assert each[-1] == pytest.approx(0.221627, abs=1e-6)
    assert each[-1] / each[0] == pytest.approx(403.43, abs=0.01)
    assert archive.weights.effective_size == pytest.approx(8.0106, abs=1e-4)


def test_the_kernel_has_a_floor():
    archive = learner(Int(1, 9))
    for score in range(25):
        archive.add(4, score)
    assert archive.width == 0.0003


def test_draws_are_mirrored_at_the_ends():
    archive = learner(Float(0, 10))
    assert [archive.value_at(unit) for unit in (-0.1, 1.2, 2.3, -1.4)] == pytest.approx([1, 8, 3, 6])


def test_a_list_prior_takes_its_strength_in_points_up_to_15():
    for strength, taken in [(0.5, 0), (4, 4), (100, 15)]:
        archive = learner(Float(0, 1, prior=[0.111, 0.777], prior_strength=strength))
        assert sum(unit in (0.111, 0.777) for unit in archive.units) == taken
        assert {0.0, 1.0} <= set(archive.units) and len(archive.units) == 25


def test_a_normal_prior_gives_its_quantiles_on_the_parameters_scale():
    archive = learner(Float(1e-4, 1, log=True, prior={"mean": 0.01, "std": 0.09}, prior_strength=2))
    assert sorted(archive.units[-2:]) == pytest.approx([0.5 - 0.67449 / 4, 0.5 + 0.67449 / 4], abs=1e-5)


def test_choice_probabilities_trial_by_trial():
    tally = learner(["u", "v", "w"])
    expected = [[1 / 3] * 3, [0.291624, 0.416753, 0.291624], [0.177683, 0.517308, 0.305009]]
    for trial, (option, rank) in enumerate([(0, 0.5), (1, 1.0), (0, 0.0)]):
        tally.add(option, rank)
        assert tally.probabilities((trial + 1) / 10) == pytest.approx(expected[trial], abs=1e-6)


def test_decay_matches_the_plain_formula_over_a_long_run():
    tally, sums, rng = learner([0, 1, 2]), [(0.0, 0.0)] * 3, random.Random(0)
    for _ in range(1000):
        option, rank = rng.randrange(3), rng.random()
        tally.add(option, rank)
        sums = [(s * 0.98 + rank * (i == option), n * 0.98 + (i == option)) for i, (s, n) in enumerate(sums)]
    weights = [((s + 1.5) / (n + 3)) ** 8 for s, n in sums]
    assert tally.probabilities(1.0) == pytest.approx([weight / sum(weights) for weight in weights])


@pytest.mark.parametrize("prior", [None, {1: 0.7, 4: 0.3}])
def test_draws_follow_the_probabilities(prior):
    tally = learner(Choice(list(range(6)), prior=prior))
    for option, rank in [(4, 0.9), (1, 0.2), (4, 0.8), (2, 0.6)]:
        tally.add(option, rank)
    drawn = Counter(tally.draw(i / 2000, 0.5, 1.0) for i in range(2000))
    assert [drawn[option] / 2000 for option in range(6)] == pytest.approx(tally.probabilities(0.5), abs=1e-3)


def test_a_choice_starts_at_its_prior_which_then_fades_away():
    tally = learner(Choice(["a", "b"], prior={"a": 0.9, "b": 0.1}))
    assert tally.probabilities(0.0) == pytest.approx([0.9, 0.1])
    for trial in range(5000):
        tally.add(trial % 2, 0.5)
    assert tally.probabilities(1.0) == pytest.approx([0.5, 0.5], abs=0.002)


def test_a_long_list_stores_only_recent_options():
    tally = learner(range(50_000))
    for option in range(20_000):
        tally.add(option, 0.5)
    assert len(tally.sums) < 600


def test_depth_is_the_most_parameters_active_at_once():
    inner = Branch({"p": {"a": Float(0, 1), "b": Float(0, 1)}, "q": {"c": Float(0, 1)}})
    assert learner(Branch({"deep": {"inner": inner, "fixed": 3}, "bare": {}})).depth == 3


def test_ranks_are_exact_however_long_the_history():
    ranks, rng, counts = Ranks(), random.Random(0), Counter()
    for seen in range(4000):
        score = rng.randrange(20)
        expected = (sum(counts[lower] for lower in range(score)) + counts[score] / 2) / seen if seen else 0.5
        assert ranks.add(score) == pytest.approx(expected)
        counts[score] += 1


def test_only_results_above_gamma_are_remembered():
    model = BudgetModel(learners({"x": Float(0, 1)}), gamma=0.85)
    for x, score in [(0.11, 5.0), (0.22, 4.0), (0.33, None), (0.44, 6.0), (0.55, 5.5)]:
        model.add((x,), score)
    assert (model.learners[0].n_results, model.learners[0].units[-1]) == (1, 0.44)
