"""Stepwise objectives away from this process: one history, whether trials pause, are restored or replay."""

import os
from concurrent.futures import ThreadPoolExecutor

import anyio
import psutil
import pytest
from support.scripts import eventually, is_dead
from support.training import from_scratch, sweep

import halve
from halve import Limits, Plan
from halve._util import processes
from halve.events import StepReported
from halve.executors import Dask, Processes

PLAN = Plan.of([(6, 1), (3, 2), (1, 4)])


def objectives(log):
    def epoch_score(config, epoch):
        with open(log, "a") as file:
            print(os.getpid(), file=file)
        return config["x"] + sum(range(epoch + 1))

    def reporting(config, trial):
        for epoch in range(1, trial.max_budget + 1):
            trial.report(epoch_score(config, epoch))

    def yielding(config):
        for epoch in range(1, 99):
            yield epoch_score(config, epoch)

    async def yielding_async(config):
        for epoch in range(1, 99):
            yield epoch_score(config, epoch)

    def saving(config, trial):
        epoch = int((trial.load_dir / "epoch").read_text()) if trial.load_dir else 0
        try:
            while epoch < trial.max_budget:
                epoch += 1
                trial.report(epoch_score(config, epoch))
        finally:
            (trial.save_dir / "epoch").write_text(str(epoch))

    return locals()


@pytest.mark.parametrize("name", ["reporting", "yielding", "yielding_async", "saving"])
@pytest.mark.parametrize("where", ["processes", "gpus", "dask", "pool"])
def test_every_executor_gives_the_same_curves(where, name, tmp_path, request):
    with ThreadPoolExecutor(2) as pool:
        executor = {"processes": Processes(), "gpus": Processes(gpus=[0, 1]), "pool": pool}.get(where)
        executor = executor or Dask(request.getfixturevalue("client"))
        objective = objectives(tmp_path / "log")[name]
        result = sweep(objective, PLAN, executor=executor, concurrency=2).run_sync()
    assert result.evaluations == sweep(from_scratch, PLAN).run_sync().evaluations
    for e in result.evaluations:
        assert e.curve == tuple((step, from_scratch(e.config, step)) for step in range(1, e.budget + 1))
    pids = (tmp_path / "log").read_text().split()
    assert len(pids) == PLAN.total_budget(incremental=where == "processes" or name == "saving")
    if where in ("processes", "gpus"):
        assert all(is_dead(int(pid)) for pid in pids)
        assert len(set(pids)) <= (2 if where == "gpus" else 6)
    if name == "saving":
        assert (result.best_dir / "epoch").read_text() == "4"


@pytest.mark.parametrize("is_short_of_memory", [False, True])
def test_paused_processes_are_capped(is_short_of_memory, tmp_path, monkeypatch):
    monkeypatch.setattr(processes, "_free_memory", lambda: 0.1 if is_short_of_memory else 0.9)
    limits = Limits(max_paused=None if is_short_of_memory else 1)
    result = sweep(
        objectives(tmp_path / "log")["saving"], PLAN, executor=Processes(), limits=limits
    ).run_sync()
    pids = (tmp_path / "log").read_text().split()
    assert result.evaluations == sweep(from_scratch, PLAN).run_sync().evaluations
    assert (len(pids), len(set(pids))) == (
        PLAN.total_budget(incremental=True),
        1 if is_short_of_memory else 2,
    )


def test_a_process_that_holds_a_gpu_is_not_cheap_to_keep(tmp_path, monkeypatch):
    monkeypatch.setattr(processes, "_GPU_DEVICES", (str(tmp_path / "nvidia"),))
    monkeypatch.setattr(processes, "_free_memory", lambda: 1.0)
    assert processes.is_cheap_to_keep(os.getpid())
    with open(tmp_path / "nvidia0", "w"):
        assert not processes.is_cheap_to_keep(os.getppid())


def test_if_asked_a_paused_trial_keeps_its_gpu_and_shares_it_with_no_running_one(tmp_path):
    def train(config, trial):
        for _ in range(trial.max_budget):
            lock = tmp_path / os.environ["CUDA_VISIBLE_DEVICES"]
            lock.mkdir()
            psutil.cpu_percent(0.02)
            lock.rmdir()
            trial.report(config["x"], pid=os.getpid())

    options = {"executor": Processes(gpus=[0, 1]), "concurrency": 2, "limits": Limits(max_paused=3)}
    result = sweep(train, PLAN, **options).run_sync()
    assert all(len({report.metrics["pid"] for report in e.reports}) == 1 for e in result.evaluations)
    assert all(e.error is None for e in result.evaluations)


async def test_a_paused_process_that_dies_is_replayed_and_its_steps_are_told_once():
    def train(config, trial):
        for epoch in range(1, trial.max_budget + 1):
            trial.report(from_scratch(config, epoch), pid=os.getpid())

    steps = []
    plan = Plan.of([(2, 1), (2, 3)])
    async with sweep(train, plan, executor=Processes()).events() as events:
        async for event in events:
            if isinstance(event, StepReported):
                steps.append((event.job.trial_id, event.step))
            if isinstance(event, halve.events.EvaluationFinished) and event.evaluation.slot == 0:
                psutil.Process(event.evaluation.metrics["pid"]).kill()
    assert sorted(steps) == [(trial, step) for trial in (0, 1) for step in (1, 2, 3)]
    assert all(e.error is None for e in events.result.evaluations)


def test_a_command_runs_on_dask_and_its_output_comes_back(client, checkpoint):
    command = halve.Command(["sh", "-c", "for n in 1 2 3 4; do echo score={x}; done"], score="score=(.*)")
    result = sweep(command, PLAN, executor=Dask(client), concurrency=2, checkpoint=checkpoint).run_sync()
    assert all(e.curve[-1] == (e.budget, e.config["x"]) for e in result.evaluations)
    (log,) = checkpoint.parent.glob(f"*.logs/*-{result.best.trial_id}.log")
    assert log.read_text().count("$ sh -c") == 3


async def test_a_command_on_dask_ends_with_its_sweep(client, tmp_path):
    command = halve.Command(
        ["sh", "-c", "echo $$ > new; mv new pid; sleep 600 # {x}"], cwd=tmp_path, score="(a)"
    )
    async with sweep(command, executor=Dask(client)).events():
        await anyio.to_thread.run_sync(eventually, (tmp_path / "pid").exists)
    await anyio.to_thread.run_sync(eventually, lambda: is_dead(int((tmp_path / "pid").read_text())))
