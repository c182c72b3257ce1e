"""Seeded scenarios that mix every kind of sweep with every kind of disturbance.

HALVE_SCENARIOS sets how many there are. One in five goes by the clock.
"""

import contextlib
import os
import random
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile
from operator import attrgetter

import anyio
import pytest
from support.history import whole_history
from support.journal import answered_calls, records, settled_results, standing_results
from support.virtual_time import BACKENDS, run_virtual
from support.world import World, async_generator, generator, plain, reporting, score_one, stateful

import halve
from halve import Branch, Float, Int, Limits, Plan, Sweep, SweepAborted, events
from halve.iteration import BaseIteration, SuccessiveHalving, SuccessiveResampling
from halve.samplers import Grid, LatinHypercube, Random, Tree

SCENARIOS = int(os.environ.get("HALVE_SCENARIOS", 160))
PARTS = max(1, SCENARIOS // 500)
SPACES = [
    {"n": Int(0, 9), "x": Float(0, 1)},
    {"n": Int(0, 9), "kind": Branch({"plain": {}, "tuned": {"x": Float(0, 1)}})},
    {"n": Int(0, 9), "x": [0.1, 0.5, 0.9]},
    {"n": Int(0, 9)},
]
PLANS = [
    Plan.hyperband(4, eta=2, n_brackets=2),
    Plan.successive_halving(4) * 2,
    Plan.flat(6, budget=2),
    Plan.of([(3, 1), (3, 2)], [(2, 2)]),
    Plan.auto(4, 16),
    Plan.auto(3, 30),  # the least total at which it chooses its brackets as it goes
]
OPEN_ENDED = [Plan.auto(4), Plan.flat(budget=2)]
SHORT_LISTS = [{"n": [1, 4, 7]}, {"n": [2, 7, 9]}, {"n": [3, 8], "x": [0.1, 0.5]}]
RACES = [Plan.race(8), Plan.race(8, tolerance=0.5, confidence=0.8), Plan.auto(8), Plan.auto(8, 70)]
N_EXAMPLES = 8
REPEATS = 2  # in a confirmation
STRETCH = 30  # what one run of an open-ended sweep may cost
OBJECTIVES = {plain: 4, stateful: 2, async_generator: 3, generator: 1, reporting: 2, score_one: 4}
STEPWISE = (async_generator, generator, reporting)
WITH_TRIAL = (stateful, reporting)
SAMPLERS = {Random(): 12, LatinHypercube(): 4, Grid(): 4, Tree(): 12, None: 1}  # the default is costly
DISTURBANCES = ("cancel", "leave", "max_time", "max_cost", "outage", "cut")


class AboveTheMean(BaseIteration):
    def quota(self, stage):
        losses = [datum.loss for datum in self.data.values() if datum.status == "REVIEW"]
        return min(self.num_configs[stage], sum(loss <= sum(losses) / len(losses) for loss in losses))


class EveryOther(BaseIteration):
    def promote(self, config_ids, losses):
        return [i % 2 == 0 and i // 2 < self.num_configs[self.stage] for i in range(len(losses))]


RULES = [SuccessiveHalving, SuccessiveHalving, SuccessiveResampling, AboveTheMean, EveryOther]


def draw(rng, weights):
    return rng.choices(list(weights), list(weights.values()))[0]


class Scenario:
    """A sweep that is drawn from a seed. Each run of it is checked against its checkpoint."""

    def __init__(self, seed, pool, by_the_clock):
        self.rng = rng = random.Random(seed)
        self.pool = pool
        self.confirms = None  # the result whose leaders it runs again
        self.inherited = set()
        self.kind = draw(rng, OBJECTIVES)
        self.met = Counter([self.kind])
        is_race = self.kind is score_one and not by_the_clock and rng.random() < 0.5
        is_open_ended = rng.random() < (0.6 if by_the_clock else 0.2)
        self.definition = {
            "space": rng.choice(SHORT_LISTS if is_race else SPACES),
            "plan": rng.choice(RACES if is_race else OPEN_ENDED if is_open_ended else PLANS),
            "sampler": draw(rng, SAMPLERS),
            "lookahead": None if by_the_clock else rng.choice([1, 3, 8]),
            "seed": seed,
            "score_from": rng.choice(["last", "best"]),
            **self._goal(is_race),
        }
        has_bad_examples = self.kind is score_one and rng.random() < 0.4
        self.met["bad examples"] += has_bad_examples
        self.world = World(random.Random(seed), rng.choice([0, 0, 0, 0, 2, 2, 2, 7]), has_bad_examples)
        self.objective = self.world.objective(self.kind)
        if self.kind is score_one:
            on_error = rng.choice([None, 0])
            self.objective = halve.over_examples(self.objective, range(N_EXAMPLES), on_error=on_error)

    def _goal(self, is_race):
        rng = self.rng
        goal = {"direction": rng.choice(["maximize", "minimize"])}
        if rng.random() < 0.2:
            goal["require"] = {"size": rng.choice([(None, 9), (6, None)])}
        if not is_race and rng.random() < 0.2:
            goal["direction"] = {"score": goal["direction"], "size": "minimize"}
        if not is_race and isinstance(goal["direction"], str) and "require" not in goal:
            goal["iteration"] = rng.choice(RULES)
        self.met.update(limit="require" in goal, front=isinstance(goal["direction"], dict))
        return goal

    @property
    def has_no_end(self):
        return self.definition["plan"] in OPEN_ENDED and self.confirms is None

    def journal(self, path):
        if self.confirms is None:
            return path
        return next(path.parent.glob(f"{path.stem}.confirm-*.jsonl"), path.with_suffix(".absent"))

    def cut(self, path):
        """Leaves what a kill or a power cut does."""
        if size := self.journal(path).stat().st_size:
            os.truncate(self.journal(path), self.rng.randrange(size))

    def run(self, path, cancel_after=None, leave_after=None, reproducible=True, **limits):
        rng = self.rng
        limits = {"max_consecutive_failures": 999, "retry_for": 10**6, **limits}
        if self.confirms and limits.get("max_cost"):
            limits["max_cost"] += self.confirms.cost
        options = {"checkpoint": path, "concurrency": rng.choice([1, 2, 5, 16]), "reproducible": reproducible}
        if rng.random() < 0.08:
            options["executor"] = self.pool
        sweep = Sweep(self.objective, **self.definition, **options, limits=Limits(**limits))
        before = records(self.journal(path))
        self.world.answers.clear()
        self.world.n_failures = 0

        async def main():
            with anyio.move_on_after(cancel_after), contextlib.suppress(SweepAborted):
                if self.confirms:
                    return await sweep.confirm(self.confirms, top=2, repeats=REPEATS)
                await (watch(sweep, leave_after) if leave_after or rng.random() < 0.4 else sweep.run())
            return sweep.last_result

        live = run_virtual(rng.choice(BACKENDS), main)
        loaded = halve.load(self.journal(path))
        if live is not None:
            shown = attrgetter("evaluations", "cost", "plan", "best", "front", "reused")
            assert shown(loaded) == shown(live)
            # If it is cancelled while it takes up its results again after a void, it may have them all.
            was_voiding = loaded.evaluations and records(self.journal(path))[-2].get("type") == "void"
            assert loaded.finished == live.finished or (was_voiding and loaded.finished)
            assert live.calls is None or calls(loaded) == calls(live)
        if loaded.evaluations and loaded.cost:
            assert sum(loaded.to_columns()["cost"]) == pytest.approx(loaded.cost)
        self._check_nothing_is_lost_or_repeated(before, records(self.journal(path)), loaded)
        return loaded

    def _check_nothing_is_lost_or_repeated(self, before, after, loaded):
        # A failure may be voided, and with it what came later, and the promotions in its bracket.
        results = standing_results(before)
        is_mended = bool(before) and before[-1].get("own_failures")  # so failed examples are tried again

        def has_failed(line):
            return "error" in line or (is_mended and "failed_examples" in line.get("metrics", ()))

        settled = list(takewhile(lambda line: not has_failed(line), results))
        doubted = {line["bracket"] for line in results if has_failed(line)}
        safe = [line for line in settled if not (line["round"] and line["bracket"] in doubted)]
        assert [line for line in standing_results(after) if line in safe] == safe
        if not self.confirms:
            scores = {(e.trial_id, e.budget): e.score for e in loaded.evaluations}
            assert all(scores.get((line["trial"], line["budget"])) == line["score"] for line in safe)

        def caller(line):
            return line["trial"] if self.kind in WITH_TRIAL else config(loaded, line["config"])

        if self.kind is score_one:
            known = Counter((config(loaded, point), example) for point, example in answered_calls(before))
            known.update(self.inherited)
        else:  # a stepwise trial is replayed if it is promoted
            final = loaded.plan.max_budget if self.kind in STEPWISE else 0
            called = [line for line in settled if line["budget"] >= final and not line.get("cached")]
            known = Counter((caller(line), line["budget"]) for line in called)
            if self.kind in (generator, async_generator):  # trials that come by other rounds share no call
                starts = Counter(
                    caller(line) for line in standing_results(after) if line["slot"] == line["trial"]
                )
                known = Counter({key: n for key, n in known.items() if self.confirms or starts[key[0]] == 1})
        most = REPEATS if self.confirms and self.kind not in WITH_TRIAL else 1
        again = [key for key, n in self.world.answers.items() if key in known and known[key] + n > most]
        assert len(again) <= self.world.n_failures, "only a control, after a failure, repeats a call"

    def start_warm(self, path):
        """From a sweep of other configs, over other examples."""
        earlier = Sweep(
            halve.over_examples(self.objective.score_one, range(2, N_EXAMPLES + 2)),
            self.definition["space"],
            Plan.flat(3, budget=5),
            direction=self.definition["direction"],
            sampler=Grid(),
            checkpoint=path,
        )
        with contextlib.suppress(SweepAborted):
            run_virtual("asyncio", earlier.run)
        self.definition["warm_start"] = result = halve.load(path)
        self.inherited = {
            (config(result, point), index + 2) for point, index in answered_calls(records(path))
        }

    def disturb(self, path, disturbance, cost):
        """Says whether any work is left."""
        rng, world = self.rng, self.world
        enough = {"max_cost": self.spent(path) + STRETCH} if self.has_no_end else {}
        if disturbance == "outage":
            world.outage = range(world.n_calls + rng.randrange(1, 8), 10**9)
            result = self.run(path, max_consecutive_failures=rng.choice([3, 20]), **enough)
            world.outage = range(0)
        elif disturbance == "max_time":
            result = self.run(path, max_time=rng.uniform(0, 6), max_paused=rng.choice([0, 2, None]), **enough)
        elif disturbance == "max_cost":
            result = self.run(path, max_cost=rng.uniform(0.1, cost + 0.1))
        elif disturbance == "cancel" or self.confirms:
            result = self.run(path, cancel_after=rng.uniform(0.01, 6), **enough)
        else:
            result = self.run(path, leave_after=rng.randint(2, 24), **enough)
        if disturbance == "cut":
            self.cut(path)
        self.met[disturbance] += not result.finished
        return disturbance == "cut" or not result.finished

    def spent(self, path):
        return halve.load(self.journal(path)).cost if records(self.journal(path)) else 0

    def complete(self, path):
        """To its end, or for a stretch if it has none."""
        return self.run(path, max_cost=self.spent(path) + STRETCH if self.has_no_end else None)


def config(result, point):
    return frozenset(result.space.flat_labels(tuple(point)).items())


def calls(result):
    return [[(row.index, row.score, row.error) for row in result.examples(e)] for e in result.evaluations]


async def watch(sweep, leave_after):
    """Whoever listens hears of each result once, and of none that does not stand."""
    heard, n_events = [], 0
    async with sweep.events() as stream:
        async for event in stream:
            if isinstance(event, events.SweepStarted):
                heard += event.result.evaluations
            elif isinstance(event, events.EvaluationFinished):
                heard.append(event.evaluation)
            elif isinstance(event, events.SweepFinished):
                in_order = sorted(heard, key=attrgetter("bracket", "round", "trial_id"))
                assert in_order == list(event.result.evaluations)
            if (n_events := n_events + 1) == leave_after:
                break


def settled_history(path):
    places = {(line["trial"], line["bracket"], line["round"]) for line in settled_results(records(path))}
    return {row[0][:3]: row for row in whole_history(halve.load(path)) if row[0][:3] in places}


def play_reproducibly(scenario, folder):
    rng, world, met = scenario.rng, scenario.world, scenario.met
    is_warm = scenario.kind is score_one and rng.random() < 0.3
    sampler = scenario.definition["sampler"]
    # Unless a sampler learns from the warm start, the history is the one that a cold start gives.
    is_learnt_from = scenario.definition["plan"] not in RACES and (sampler is None or sampler.learns)
    if is_warm and is_learnt_from:
        scenario.start_warm(folder / "earlier.jsonl")
    unbroken = scenario.complete(folder / "unbroken.jsonl")
    if unbroken.plan.race_args:
        met["race" if scenario.definition["plan"].race_args else "automatic race"] += 1
    elif not scenario.has_no_end:
        assert len(unbroken.evaluations) == unbroken.plan.n_evaluations
    if is_warm and not is_learnt_from:
        scenario.start_warm(folder / "earlier.jsonl")
    elif not is_warm and unbroken.best and rng.random() < 0.12:
        scenario.confirms = unbroken
        unbroken = scenario.complete(folder / "unbroken.jsonl")
        met["confirmation"] += 1

    def assert_agrees(result, path):
        if scenario.has_no_end and not (result.finished and unbroken.finished):
            ours, theirs = settled_history(path), settled_history(folder / "unbroken.jsonl")
            shared = sorted(ours.keys() & theirs.keys())
            assert [ours[place] for place in shared] == [theirs[place] for place in shared]
            met["open-ended"] += len(shared) > 3
        else:
            assert whole_history(result) == whole_history(unbroken)
            ending = attrgetter("finished", "best", "front", "confidence")
            assert ending(result) == ending(unbroken)

    path = folder / "disturbed.jsonl"
    world.retry_rate = rng.choice([0, 0.2])
    for disturbance in rng.choices(DISTURBANCES, k=rng.randint(1, 3)):
        if not scenario.disturb(path, disturbance, unbroken.cost):
            break
    result = scenario.complete(path)
    assert_agrees(result, path)
    met["reuse"] += bool(result.reused)

    path = folder / "passing.jsonl"
    onset = world.n_calls + rng.randrange(1, 14)
    world.outage = range(onset, onset + rng.randint(1, 10))
    passing = scenario.complete(path)
    met["passing outage"] += world.n_calls >= world.outage.stop
    world.outage = range(0)
    marked = {e.point for e in passing.evaluations if "OSError: " in (e.error or "")}
    # One new config that fails by itself at the very end is believed until the next run.
    # So is the wrong error for a config that fails anyway.
    is_bad = marked <= {e.point for e in unbroken.evaluations if e.error}
    if (len(marked) == 1 and (world.last_answer < onset or is_bad)) or not passing.finished:
        passing = scenario.complete(path)
    assert_agrees(passing, path)


def play_by_the_clock(scenario, folder):
    """No two runs agree, so there are only the checks that every run gets."""
    rng, world, path = scenario.rng, scenario.world, folder / "sweep.jsonl"
    for _ in range(3):
        onset = world.n_calls + rng.randrange(12)
        world.outage = range(onset, onset + rng.choice([0, 0, 3, 10, 30]))
        result = scenario.run(
            path,
            cancel_after=rng.choice([None, rng.uniform(0.1, 8)]),
            reproducible=rng.random() < 0.25,
            max_time=rng.uniform(1, 12),
            max_cost=scenario.spent(path) + rng.choice([12, 40]),
            max_consecutive_failures=20,
            retry_for=900,
        )
        scenario.met["by the clock"] += bool(result.evaluations)
        if rng.random() < 0.3:
            scenario.cut(path)


def play(seed, folder, pool):
    by_the_clock = seed % 5 == 4
    scenario = Scenario(seed, pool, by_the_clock)
    folder.mkdir()
    try:
        (play_by_the_clock if by_the_clock else play_reproducibly)(scenario, folder)
    except Exception as error:
        error.add_note(f"scenario {seed}, in {folder}: {scenario.kind.__name__}, {scenario.definition}")
        raise
    shutil.rmtree(folder)
    return scenario.met


@pytest.mark.filterwarnings("ignore:a stepwise objective failed while it was paused or closed")
@pytest.mark.parametrize("part", range(PARTS))
def test_no_disturbance_changes_the_history_or_loses_a_result(part, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)  # for speed alone
    seeds = range(SCENARIOS * part // PARTS, SCENARIOS * (part + 1) // PARTS)
    with ThreadPoolExecutor(4) as pool:
        met = sum((play(seed, tmp_path / str(seed), pool) for seed in seeds), Counter())
    sweeps = ("front", "limit", "open-ended", "by the clock", "race", "automatic race", "confirmation")
    expected = {*OBJECTIVES, *DISTURBANCES, *sweeps, "bad examples", "reuse", "passing outage"}
    assert expected <= met.keys(), "some never came to pass"


@pytest.mark.parametrize("seed", [5138, 6690, 1932, 3130, 9130, 2682, 3983])
def test_rare_scenarios(seed, tmp_path):
    """Among them are an outage at the last call of two runs, and a front that has one config twice."""
    with ThreadPoolExecutor(4) as pool:
        assert play(seed, tmp_path / "sweeps", pool)
