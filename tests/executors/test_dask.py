import multiprocessing
import os
import signal
import time
from pathlib import Path

import anyio
import distributed
import pytest
from support.history import history
from support.scripts import eventually, is_dead, script
from support.training import continuing, epochs, from_scratch, sweep

import halve
from halve import Limits, Plan
from halve.executors import Dask, _external_worker

SMALL = Plan.of([(4, 1), (2, 2), (1, 4)])


def test_state_travels_without_a_shared_disk(client, tmp_path):
    def objective(config, budget, trial):
        before = (trial.load_dir / "big").read_bytes() if trial.load_dir else b""
        (trial.save_dir / "big").write_bytes(before + bytes([budget]) * 2_000_000)
        (trial.save_dir / "latest").symlink_to(trial.save_dir / "big")
        own = Path(distributed.get_worker().local_directory)
        is_own = all(folder.is_relative_to(own) for folder in (trial.save_dir, trial.load_dir or own))
        return {"score": config["x"], "is_own": is_own}

    options = {"limits": Limits(timeout=60), "checkpoint": tmp_path / "sweep.jsonl", "concurrency": 2}
    result = sweep(objective, SMALL, executor=Dask(client, resources={"slot": 1}), **options).run_sync()
    assert all(e.metrics["is_own"] for e in result.evaluations)
    assert (result.best_dir / "latest").read_bytes()[::1_000_000] == bytes([1, 1, 2, 2, 4, 4])
    left = client.run(lambda dask_worker: list(Path(dask_worker.local_directory).glob("halve-*")))
    assert not any(left.values())


def test_large_data_is_uploaded_once_and_then_let_go(client, monkeypatch):
    data, sent = bytes(3_000_000), []
    for name in ("submit", "scatter"):

        def spy(*arguments, real=getattr(client, name), **options):  # noqa: B008
            sent.append(sum(len(argument) for argument in arguments if isinstance(argument, bytes)))
            return real(*arguments, **options)

        monkeypatch.setattr(client, name, spy)

    def objective(config):
        time.sleep(0.02)
        return {"score": len(data), "pid": os.getpid(), "token": list(_external_worker._received)[-1]}

    result = sweep(objective, Plan.flat(30), executor=Dask(client), concurrency=2).run_sync()
    assert len({e.metrics["pid"] for e in result.evaluations}) == 2
    assert len(data) < sum(sent) < 1.1 * len(data)
    token = result.best.metrics["token"]
    eventually(lambda: not any(client.run(lambda: token in _external_worker._received).values()))
    eventually(lambda: not client.cluster.scheduler.tasks)


def test_time_in_the_queue_is_not_timeout(client):
    client.wait_for_workers(2)
    busy = [client.submit(time.sleep, 0.7, workers=[worker], pure=False) for worker in client.nthreads()]
    eventually(lambda: all(client.processing().values()))
    result = sweep(lambda _: 1, Plan.flat(2), executor=Dask(client), limits=Limits(timeout=0.3)).run_sync()
    assert [e.score for e in result.evaluations] == [1, 1]
    client.gather(busy)


async def test_cancellation_withdraws_queued_tasks(client):
    waiting = sweep(from_scratch, executor=Dask(client, resources={"absent": 1}), concurrency=3)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(waiting.run)
        while len(client.cluster.scheduler.unrunnable) < 3:
            await anyio.sleep(0.01)
        tasks.cancel_scope.cancel()
    eventually(lambda: not client.cluster.scheduler.unrunnable)


def test_a_killed_orchestrator_resumes(client, tmp_path):
    source = f"""
        sys.path.append({str(Path(__file__).parent.parent)!r})
        from distributed import Client
        from support.training import continuing
        orchestrator = os.getpid()

        def objective(config, budget, trial):
            if budget == 4:
                os.kill(orchestrator, signal.SIGKILL)
            return continuing(config, budget, trial)

        plan = halve.Plan.of([(4, 1), (2, 2), (1, 4)])
        sweep(objective, plan, executor=Dask(Client(sys.argv[1])), checkpoint="sweep.jsonl").run_sync()
    """
    with script(tmp_path, source, client.scheduler.address) as process:
        assert process.wait(120) == -signal.SIGKILL, process.stderr.read()
    options = {"executor": Dask(client), "checkpoint": tmp_path / "sweep.jsonl", "accept_changes": True}
    result = sweep(continuing, SMALL, **options).run_sync()
    assert history(result) == history(sweep(from_scratch, SMALL).run_sync())
    assert epochs(result) == SMALL.total_budget(incremental=True)


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_an_asynchronous_client(client, anyio_backend):
    async with distributed.Client(client.scheduler.address, asynchronous=True, set_as_default=False) as other:
        tuned = sweep(from_scratch, SMALL, executor=Dask(other))
        assert (await tuned.run()).finished
        with pytest.raises(halve.DefinitionError, match=r"use `await sweep.run\(\)`"):
            tuned.run_sync()


def test_a_closed_client_fails_no_config(client, checkpoint):
    other = distributed.Client(client.scheduler.address, set_as_default=False)
    stuck = sweep(from_scratch, executor=Dask(other, resources={"absent": 1}), checkpoint=checkpoint)

    async def close_it():
        while not client.cluster.scheduler.unrunnable:
            await anyio.sleep(0.01)
        await anyio.to_thread.run_sync(other.close)

    async def main():
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(close_it)
            with pytest.raises(halve.SweepAborted, match="the Dask client is clos"):
                await stuck.run()

    anyio.run(main)
    assert halve.load(checkpoint).evaluations == ()
    with pytest.raises(halve.DefinitionError, match="must be running"):
        stuck.run_sync()


def test_bad_arguments_are_refused(client):
    with pytest.raises(halve.DefinitionError, match=r"takes a distributed\.Client"):
        Dask(client.cluster)
    with pytest.raises(halve.DefinitionError, match="amounts by name"):
        Dask(client, resources=["GPU"])


def test_losing_every_worker_means_running_again(client, tmp_path):
    data = bytes(1_000_000)  # scattered, and so lost with the workers

    def objective(config, budget, trial):
        reply = continuing(config, budget, trial)
        if budget == 2 and not (tmp_path / str(trial.id)).exists():
            (tmp_path / str(trial.id)).write_bytes(data)
            os.kill(os.getpid(), signal.SIGKILL)
        return reply

    result = sweep(objective, SMALL, executor=Dask(client), concurrency=2).run_sync()
    assert len(os.listdir(tmp_path)) == 2
    assert history(result) == history(sweep(from_scratch, SMALL).run_sync())


@pytest.fixture
def empty_cluster():
    with (
        distributed.LocalCluster(
            n_workers=0,
            processes=False,
            threads_per_worker=1,
            protocol="tcp://",
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def with_large_state(config, budget, trial):
    (trial.save_dir / "large").write_bytes(bytes(2_000_000))
    return continuing(config, budget, trial)


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_a_resume_with_large_state_asks_an_adaptive_cluster_for_workers(
    empty_cluster, checkpoint, anyio_backend
):
    async with sweep(with_large_state, SMALL, checkpoint=checkpoint).events() as events:
        async for event in events:
            if isinstance(event, halve.events.EvaluationFinished) and event.evaluation.budget == 2:
                break
    assert not halve.load(checkpoint).finished
    empty_cluster.cluster.adapt(maximum=1, interval="50ms", wait_count=100)
    with anyio.fail_after(60):
        result = await sweep(
            with_large_state, SMALL, executor=Dask(empty_cluster), checkpoint=checkpoint
        ).run()
    assert history(result) == history(await sweep(from_scratch, SMALL).run())
    assert epochs(result) == SMALL.total_budget(incremental=True)


def test_a_data_loader_may_have_workers(client):
    data = pytest.importorskip("torch.utils.data")

    class Squares(data.Dataset):  # a process that was spawned could not import it
        def __len__(self):
            return 4

        def __getitem__(self, index):
            return index**2

    def objective(config):
        return int(sum(data.DataLoader(Squares(), num_workers=2)))

    assert sweep(objective, Plan.flat(1), executor=Dask(client)).run_sync().best.score == 14
    assert not any(client.run(lambda: len(multiprocessing.active_children())).values())


def test_an_objective_may_start_processes_and_none_outlasts_the_run(client):
    def objective(config):
        with multiprocessing.Pool(1) as pool:
            score = pool.apply(abs, [-3])
        brief = multiprocessing.Process(target=int)
        brief.start()
        brief.join()
        forgotten = multiprocessing.Process(target=time.sleep, args=(600,))
        forgotten.start()
        return {"score": score, "status": brief.exitcode, "pid": forgotten.pid}

    def settings():
        return multiprocessing.current_process().daemon, multiprocessing.get_start_method()

    client.run(lambda: _external_worker._received.clear())  # of runs that were killed
    result = sweep(objective, Plan.flat(2), executor=Dask(client), limits=Limits(timeout=60)).run_sync()
    assert [(e.score, e.metrics["status"]) for e in result.evaluations] == [(3, 0)] * 2
    eventually(lambda: all(is_dead(e.metrics["pid"]) for e in result.evaluations))
    assert set(client.run(settings).values()) == {(True, "spawn")}


def test_a_child_dies_with_its_worker(client):
    def objective(config):
        child = multiprocessing.Process(target=time.sleep, args=(600,), daemon=True)
        child.start()
        return {"score": 0, "child": child.pid, "worker": os.getpid()}

    pids = sweep(objective, Plan.flat(1), executor=Dask(client)).run_sync().best.metrics
    os.kill(pids["worker"], signal.SIGKILL)
    eventually(lambda: is_dead(pids["child"]))


def test_a_config_that_always_kills_its_worker_fails_alone(client):
    def objective(config, trial):
        return trial.id or os._exit(1)

    result = sweep(objective, Plan.flat(6), executor=Dask(client), concurrency=4).run_sync()
    assert [e.score for e in result.evaluations] == [None, 1, 2, 3, 4, 5]
    assert "crashed each time" in result.evaluations[0].error
