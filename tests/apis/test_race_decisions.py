"""A race's decisions are honest about their confidence, and spend calls where they matter."""

import numpy as np
import pytest
from scipy.special import expit

from halve._scheduling.race.decision import budgets_for, decide, ladder

pytestmark = pytest.mark.filterwarnings("error")

SETTINGS = {"tolerance": 0.01, "confidence": 0.95, "width": 32}


def pool(seed, n_candidates=12, n_examples=400, spread=0.6):
    rng = np.random.default_rng(seed)
    logits = rng.normal(1, spread, (n_candidates, 1)) - rng.normal(0, 1.5, n_examples)
    return (rng.random(logits.shape) < expit(logits)).astype(float)


def race(scores, prices=None, total=np.inf, **settings):
    """Each decision with the budgets that it was made from, checked against what the engine relies on."""
    settings = SETTINGS | settings
    rungs = np.array(budgets_for(*scores.shape, settings["width"], total))
    reached = np.full(len(scores), rungs[0])
    rounds = []
    while True:
        seen = [row[:n] for row, n in zip(scores, reached, strict=True)]
        decision = decide(seen, prices, rungs=rungs, calls_left=total - reached.sum(), **settings)
        rounds.append((decision, reached.copy()))
        assert 0 <= decision.confidence <= 1
        if not decision.budgets:
            return rounds
        assert set(decision.budgets.values()) <= set(ladder(scores.shape[1]))
        assert all(budget > reached[i] for i, budget in decision.budgets.items())
        reached[list(decision.budgets)] = list(decision.budgets.values())
        assert decision.leader is None or reached[decision.leader] == reached.max()


def outcome(scores, **options):
    return race(scores, **options)[-1]


def is_good(scores, candidate):
    return scores[candidate].mean() >= scores.mean(axis=1).max() - 0.01 - 1e-12


def test_the_stated_confidence_is_met_at_the_end_and_on_the_way():
    pools = [pool(seed) for seed in range(60)]
    races = [[(d.confidence, is_good(s, d.leader)) for d, _ in race(s, width=100)] for s in pools]
    stated, good = np.array([claims[-1] for claims in races]).T
    assert stated.min() >= 0.95
    assert good.mean() >= 0.9
    stated, good = np.array([claim for claims in races for claim in claims[:-1]]).T
    for band in (stated < 0.6, stated >= 0.6):
        assert -0.05 < good[band].mean() - stated[band].mean() < 0.2  # erring low is the lesser fault


def test_the_calls_go_to_those_that_could_win():
    scores = pool(0, 100, 1000)
    rounds = race(scores)
    decision, reached = rounds[-1]
    order = np.argsort(scores.mean(axis=1))
    assert is_good(scores, decision.leader)
    assert reached.sum() < 12_000
    assert reached[order[-5:]].mean() > 8 * reached[order[:50]].mean()
    assert len(rounds) < 80


def test_the_leader_has_the_best_plain_mean_at_the_highest_budget():
    scores = pool(1)
    for decision, reached in race(scores):
        totals = np.where(reached == reached.max(), scores[:, : reached.max()].sum(axis=1), -1)
        assert decision.leader == totals.argmax()


def test_a_decision_depends_on_its_arguments_alone_and_leaves_them_alone():
    scores = pool(2)
    scores.flags.writeable = False
    for decision, reached in reversed(race(scores)):
        seen = [row[:n].tolist() for row, n in zip(scores, reached, strict=True)]
        assert decide(seen, rungs=ladder(400), **SETTINGS) == decision


@pytest.mark.parametrize("scale", [2.0**-900, 2.0**1023, 4])
def test_the_scale_of_the_scores_changes_nothing(scale):
    scores = 2 * pool(3) - 1
    decision, reached = outcome(scores * scale, tolerance=0.02 * scale)
    plain, plain_reached = outcome(scores, tolerance=0.02)
    assert (decision.leader, reached.tolist()) == (plain.leader, plain_reached.tolist())
    assert decision.confidence == pytest.approx(plain.confidence)


@pytest.mark.parametrize("width", [1, 64, 1000])
@pytest.mark.parametrize("n_candidates", [2, 12])
def test_rounds_fill_the_width(n_candidates, width):
    scores = pool(4, n_candidates, spread=0.1)
    calls = np.array([reached.sum() for _, reached in race(scores, width=width)])
    assert (np.diff(calls) >= np.minimum(width, scores.size - calls[:-1])).all()


def test_more_confidence_and_less_tolerance_take_more_calls():
    def calls(**settings):
        return sum(outcome(pool(seed), **settings)[1].sum() for seed in range(3))

    assert calls(confidence=0.7) < calls() < calls(confidence=0.999)
    assert calls(tolerance=0.05) < calls() < calls(tolerance=0)


def test_cheap_calls_are_preferred():
    scores = pool(5, spread=0.2)
    seen = [row[:50] for row in np.vstack([scores, scores])]
    decision = decide(seen, [1] * 12 + [100] * 12, rungs=ladder(400), **SETTINGS)
    extra = np.array([decision.budgets.get(i, 50) - 50 for i in range(24)])
    assert (extra[:12] >= extra[12:]).all()
    assert extra[:12].sum() > 2 * extra[12:].sum()


@pytest.mark.parametrize("prices", [[0] * 12, [None] * 12, [3] * 6 + [None] * 6])
def test_prices_that_tell_nothing_change_nothing(prices):
    assert outcome(pool(6), prices=prices)[0] == outcome(pool(6))[0]


def test_free_calls_leave_the_race_to_end_as_usual():
    decision, reached = outcome(pool(6), prices=[0, 1] * 6)
    assert decision.confidence >= 0.95
    assert reached.sum() < 3000


@pytest.mark.parametrize("total", [12, 40, 300, 1000])
def test_a_limited_number_of_calls_is_spent_and_never_passed(total):
    decision, reached = outcome(pool(7, spread=0.2), total=total, confidence=1)
    assert 0.9 * total - 1 <= reached.sum() <= total
    assert reached[decision.leader] == reached.max()


def test_a_failed_candidate_is_out():
    scores = pool(8)
    others = decide([row[:30] for row in scores[1:]], rungs=ladder(400), **SETTINGS)
    decision = decide([None, *(row[:30] for row in scores[1:])], rungs=ladder(400), **SETTINGS)
    assert decision[:3] == (
        others.leader + 1,
        others.confidence,
        {i + 1: n for i, n in others.budgets.items()},
    )
    assert decide([None, None], rungs=ladder(400), **SETTINGS) == (None, 0, {}, None)
    assert decide([None, scores[0, :30]], rungs=ladder(400), **SETTINGS) == (1, 1, {}, None)


def test_one_candidate_is_scored_once():
    rounds = race(pool(9, 1))
    assert len(rounds) == 1
    assert rounds[-1][0] == (0, 1, {}, None)


@pytest.mark.parametrize("n_examples", [1, 2, 5])
def test_a_tiny_set_of_examples_is_scored_in_full(n_examples):
    scores = pool(10, 30, n_examples)
    assert outcome(scores)[0] == (scores.sum(axis=1).argmax(), 1, {}, None)


@pytest.mark.parametrize("row", [pool(11, 1, 2000)[0], np.zeros(2000), np.full(2000, 0.7)])
@pytest.mark.parametrize("n_candidates", [2, 10])
def test_equal_candidates_must_agree_for_long_enough_to_rule_out_a_rare_difference(row, n_candidates):
    decision, reached = outcome(np.tile(row, (n_candidates, 1)))
    assert decision.leader == 0
    assert 150 < reached.min() <= reached.max() < 1000


def test_without_tolerance_a_tie_is_followed_to_the_end():
    decision, reached = outcome(np.tile(pool(12, 1), (3, 1)), tolerance=0)
    assert decision == (0, 1, {}, None)
    assert reached.tolist() == [400] * 3


def test_constant_scores_that_differ_are_soon_told_apart():
    decision, reached = outcome(np.tile([[0.2], [0.9], [0.5]], 1000))
    assert decision.leader == 1
    assert reached.max() < 60


def test_rare_successes_are_waited_for():
    scores = np.zeros((10, 1000))
    scores[7, 150::30] = 1
    assert outcome(scores)[0].leader == 7


def test_one_early_disaster_does_not_put_the_best_out():
    scores = np.random.default_rng(13).normal(0, 0.3, (10, 1000))
    scores[4] += 0.3
    scores[4, 2] = -100
    assert outcome(scores)[0].leader == 4


def test_a_near_copy_of_the_leader_is_settled_sooner_than_an_equal_stranger():
    leader = pool(14, 1, 300)[0]
    stranger = np.random.default_rng(0).permutation(leader)
    near, far = (decide([leader, other], rungs=ladder(2000), **SETTINGS) for other in (leader, stranger))
    assert near.confidence > 0.95
    assert far.confidence < 0.7


def test_many_candidates_and_many_examples():
    rng = np.random.default_rng(15)
    wide = decide(
        list(rng.random((10_000, 5)) + rng.normal(0, 0.1, (10_000, 1))), rungs=ladder(100_000), **SETTINGS
    )
    assert wide.confidence < 0.5
    assert 32 <= len(wide.budgets) < 5000
    long = decide(list(rng.random((2, 50_000))), rungs=ladder(100_000), **SETTINGS)
    assert long.confidence > 0.99


def test_a_leader_that_now_and_then_scores_nothing_is_found_out():
    def marks(seed):
        rng = np.random.default_rng(seed)
        base = rng.choice([7, 8, 8, 9], 600)
        flashy = np.where(rng.random(600) < 0.06, 0, base + (rng.random(600) < 0.2))
        return np.array([*(base - (rng.random(600) < 0.1 * worse) for worse in range(1, 8)), flashy]) / 10

    assert np.mean([is_good(scores, outcome(scores)[0].leader) for scores in map(marks, range(80))]) > 0.92
