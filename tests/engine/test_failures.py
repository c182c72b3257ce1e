import asyncio
import itertools

import anyio
import pytest
from support.history import history
from support.virtual_time import BACKENDS, run_virtual

import halve
from halve import Float, Limits, Plan, Sweep, SweepAborted
from halve.samplers import Random, Tree


def sweep(objective, plan=Plan.hyperband(27), **options):  # noqa: B008
    return Sweep(
        objective, {"x": Float(0, 1)}, plan, **{"direction": "maximize", "sampler": Random(), **options}
    )


def test_a_typo_stops_the_sweep_early_and_shows_its_traceback():
    calls = []

    def objective(config, budget):
        calls.append(budget)
        return confg["x"]  # noqa: F821

    with pytest.raises(SweepAborted, match=r"(?s)20 evaluations in a row.*return confg.*NameError") as caught:
        sweep(objective).run_sync()
    assert (len(calls), type(caught.value.__cause__)) == (24, NameError)  # four attempts are repeats


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("sampler", [Random(), Tree()], ids=repr)
@pytest.mark.parametrize("onset", [0, 13, 30, 52, 67])
def test_a_mended_outage_leaves_no_mark(backend, sampler, onset, checkpoint):
    def run(fails_from, **options):
        calls = itertools.count()

        async def objective(config, budget):
            is_down = next(calls) >= fails_from
            await anyio.sleep(0.1 if is_down else budget * config["x"])
            if is_down or config["x"] < 0.1:
                raise RuntimeError("down")
            return config["x"]

        return run_virtual(backend, sweep(objective, sampler=sampler, concurrency=4, **options).run)

    try:
        broken = run(onset, checkpoint=checkpoint)
    except SweepAborted:
        broken = halve.load(checkpoint)
        assert (broken.finished, broken.stop_reason) == (False, "aborted")
    clean = history(run(1000))
    assert history(broken) != clean
    assert history(run(1000, checkpoint=checkpoint)) == history(halve.load(checkpoint)) == clean


@pytest.mark.parametrize("backend", BACKENDS)
def test_quick_failures_do_not_abort_while_a_slow_success_is_in_flight(backend):
    async def objective(config, trial):
        await anyio.sleep(0 if trial.id else 100)
        return 1 / (trial.id == 0 or trial.id > 25)

    assert run_virtual(backend, sweep(objective, Plan.flat(30), concurrency=2).run).finished


def test_a_mostly_invalid_space_finishes_over_a_few_resumes(checkpoint):
    def objective(config):
        return config["x"] / (config["x"] > 0.9)

    strict = sweep(objective, Plan.flat(60), limits=Limits(max_consecutive_failures=5), checkpoint=checkpoint)
    aborts = 0
    while aborts < 12:
        try:
            result = strict.run_sync()
            break
        except SweepAborted:
            aborts += 1
    assert 0 < aborts < 12
    lenient = sweep(objective, Plan.flat(60), limits=Limits(max_consecutive_failures=99))
    assert history(result) == history(lenient.run_sync())


def test_a_bug_at_the_top_budget_alone_aborts_and_can_be_mended(checkpoint):
    plan = Plan.successive_halving(9) * 2 + Plan.flat(2)
    with pytest.raises(SweepAborted, match=r"(?s)top budget, 9.*ZeroDivisionError"):
        sweep(lambda config, budget: config["x"] / (budget < 9), plan, checkpoint=checkpoint).run_sync()
    assert not halve.load(checkpoint).finished

    def mended(config, budget):
        return config["x"]

    assert sweep(mended, plan, checkpoint=checkpoint).run_sync() == sweep(mended, plan).run_sync()


def test_a_confirmed_failure_is_not_run_again(checkpoint):
    calls = []

    def objective(config, trial):
        calls.append(trial.id)
        return 1 / (trial.id not in (1, 3))

    counts = []
    for _ in range(3):
        sweep(objective, Plan.flat(4), checkpoint=checkpoint).run_sync()
        counts.append([calls.count(trial) for trial in range(4)])
    # Nothing succeeds after the last trial, so it takes a second run to confirm its failure.
    assert counts == [[1, 3, 1, 3], [2, 3, 1, 6], [2, 3, 1, 6]]  # a control settles the last one


def test_a_sampler_that_fails_aborts_with_the_finished_work_kept(checkpoint):
    class Broken:
        learns = True

        def propose(self, request):
            return {"x": len(request.history) * 0.6}

    with pytest.raises(SweepAborted, match=r"Broken proposed a config outside the space: x: 1\.2"):
        sweep(lambda config: 1, Plan.flat(5), sampler=Broken(), checkpoint=checkpoint).run_sync()
    assert len(halve.load(checkpoint).evaluations) == 2


@pytest.mark.parametrize("repeats", [2, 50])
def test_a_bug_in_every_later_round_stops_the_sweep_and_leaves_no_mark(checkpoint, repeats):
    plan = Plan.successive_halving(9) * repeats
    with pytest.raises(SweepAborted, match="ZeroDivisionError"):
        sweep(lambda config, budget: config["x"] / (budget == 1), plan, checkpoint=checkpoint).run_sync()
    assert len(halve.load(checkpoint).evaluations) <= 6 * 13

    def mended(config, budget):
        return config["x"]

    assert sweep(mended, plan, checkpoint=checkpoint).run_sync() == sweep(mended, plan).run_sync()


def test_a_failure_leaves_the_users_suspended_generators_alone():
    def server():
        while True:
            try:
                raise ValueError("bad request")
            except ValueError as error:
                yield error

    errors = server()

    async def objective(config, trial):
        if trial.id < 3:
            raise next(errors)
        return 1

    result = sweep(objective, Plan.flat(4)).run_sync()
    assert ["bad request" in (e.error or "") for e in result.evaluations] == [True, True, True, False]


def test_a_failed_task_group_does_not_make_a_later_failure_look_like_a_stop():
    async def crash():
        raise ValueError

    async def objective(config, trial):
        if trial.id == 0:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(crash())
        if trial.id == 1:
            raise asyncio.CancelledError
        return 1

    assert [e.score for e in sweep(objective, Plan.flat(3)).run_sync().evaluations] == [None, None, 1]
