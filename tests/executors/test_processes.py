import ctypes
import importlib
import multiprocessing
import os
import signal
import subprocess
import sys
import time

import anyio
import psutil
import pytest
from support.scripts import PRELUDE, eventually, is_dead, output_of, script
from support.training import sweep

import halve
from halve import Limits, Plan
from halve.executors import Processes
from halve.executors._environment import usable_cores


def where(config):
    return {"score": config["x"], "pid": os.getpid()}


def seen_by_workers(names, executor, concurrency):
    def objective(config):
        return {"score": 0, "seen": tuple(map(os.environ.get, names))}

    result = sweep(objective, Plan.flat(concurrency), executor=executor, concurrency=concurrency).run_sync()
    return sorted(e.metrics["seen"] for e in result.evaluations)


async def test_workers_are_reused_and_nothing_is_left():
    await sweep(where, Plan.flat(1), executor=Processes()).run()
    descriptors = psutil.Process().num_fds()
    result = await sweep(where, Plan.flat(30), executor=Processes(), concurrency=2).run()
    pids = {e.metrics["pid"] for e in result.evaluations}
    assert len(pids) == 2
    assert os.getpid() not in pids
    assert not any(map(psutil.pid_exists, pids))
    assert psutil.Process().num_fds() <= descriptors


@pytest.mark.parametrize(
    ("misfortune", "told"),
    [
        (lambda: ctypes.string_at(0), "in string_at"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "SIGKILL, as happens when memory runs out"),
        (lambda: os._exit(7), "exited with status 7"),
        (lambda: os._exit(8) if os.fork() else time.sleep(600), "exited with status 8"),
    ],
)
def test_a_crash_fails_only_its_own_evaluation(misfortune, told, tmp_path):
    def objective(config, trial):
        if trial.id == 1:
            misfortune()
        if trial.id == 2:
            (tmp_path / "replaced").touch()
        while not (tmp_path / "replaced").exists():  # trial 0 is in flight throughout
            time.sleep(0.01)
        return 1.0

    result = sweep(objective, Plan.flat(3), executor=Processes(), concurrency=2).run_sync()
    assert [e.score for e in result.evaluations] == [1, None, 1]
    assert told in result.evaluations[1].error


async def test_a_timeout_kills_the_worker_and_its_children(tmp_path):
    def objective(config, trial):
        if trial.id == 0:
            child = multiprocessing.get_context("fork").Process(target=time.sleep, args=(600,))
            child.start()
            (tmp_path / "pids").write_text(f"{os.getpid()} {child.pid}")
            child.join()
        return 1.0

    result = await sweep(objective, Plan.flat(2), executor=Processes(), limits=Limits(timeout=0.5)).run()
    assert [e.score for e in result.evaluations] == [None, 1]
    eventually(lambda: all(is_dead(int(pid)) for pid in (tmp_path / "pids").read_text().split()))


def test_starting_a_worker_is_not_timeout():
    class SlowToLoad:
        def __reduce__(self):
            return time.sleep, (0.5,)

    slow = SlowToLoad()
    limits = Limits(timeout=0.3)
    result = sweep(lambda _: int(slow is None), Plan.flat(1), executor=Processes(), limits=limits).run_sync()
    assert result.best.score == 1


async def test_a_worker_that_dies_while_idle_fails_no_config():
    paced = sweep(where, Plan.flat(3), executor=Processes(), limits=Limits(requests_per_minute=120))
    async with paced.events() as events:
        async for event in events:
            if isinstance(event, halve.events.EvaluationFinished) and event.evaluation.trial_id == 1:
                os.kill(event.evaluation.metrics["pid"], signal.SIGKILL)
    assert [e.error for e in events.result.evaluations] == [None] * 3


@pytest.mark.parametrize("python", ["/bin/false", "/nonexistent/python"])
def test_a_worker_that_cannot_start_aborts_the_sweep(python, monkeypatch, checkpoint):
    monkeypatch.setattr(sys, "executable", python)
    with pytest.raises(halve.SweepAborted, match="could not start"):
        sweep(where, Plan.flat(3), executor=Processes(), checkpoint=checkpoint).run_sync()
    assert halve.load(checkpoint).evaluations == ()


async def test_cancellation_kills_busy_workers(tmp_path):
    def objective(config):
        (tmp_path / str(os.getpid())).touch()
        time.sleep(600)

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(sweep(objective, Plan.flat(4), executor=Processes(), concurrency=2).run)
        while len(os.listdir(tmp_path)) < 2:
            await anyio.sleep(0.01)
        tasks.cancel_scope.cancel()
    eventually(lambda: all(is_dead(int(name)) for name in os.listdir(tmp_path)))


def test_output_reaches_the_current_streams(capsys):
    def objective(config):
        print("é" * 100_000)
        print("unfinished", end="", file=sys.stderr)
        os.write(1, b"native code writes here\n")
        return 1.0

    assert sweep(objective, Plan.flat(2), executor=Processes()).run_sync().best.score == 1
    assert capsys.readouterr() == (("é" * 100_000 + "\n") * 2, "unfinished" * 2)


BUSY = """
    import multiprocessing

    def objective(config):
        child = multiprocessing.get_context("fork").Process(target=time.sleep, args=(600,))
        child.start()
        Path(f"{os.getpid()}-{child.pid}.pids").touch()
        return sum(range(10**15))  # holds the GIL

    sweep(objective, executor=Processes(), concurrency=2, checkpoint="sweep.jsonl").run_sync()
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_workers_go_with_their_parent(number, tmp_path):
    with script(tmp_path, BUSY) as process:
        eventually(lambda: len(list(tmp_path.glob("*.pids"))) == 2)
        os.killpg(process.pid, number)
        assert process.wait(60) == -number
        pids = [int(pid) for path in tmp_path.glob("*.pids") for pid in path.stem.split("-")]
        eventually(lambda: all(map(is_dead, pids)))
    assert halve.load(tmp_path / "sweep.jsonl").evaluations == ()


def test_a_script_needs_no_guard_and_can_pickle_its_own_classes(tmp_path):
    (tmp_path / "sibling.py").write_text("log = open('log', 'a')")
    source = """
        import functools, pickle, sibling
        print("started")

        class Model:
            weight = 2

        @functools.cache
        def data():
            print("loaded", sys.argv[1])
            return 3

        def objective(config, trial):
            (trial.save_dir / "model").write_bytes(pickle.dumps(Model()))
            sibling.log.write("call ")
            return Model.weight * data()

        result = sweep(objective, executor=Processes(), checkpoint="sweep.jsonl").run_sync()
        print(result.best.score, type(pickle.loads((result.best_dir / "model").read_bytes())) is Model)
    """
    assert output_of(tmp_path, source, "mnist") == "started\nloaded mnist\n6.0 True\n"
    assert (tmp_path / "log").read_text() == "call " * 4  # never flushed, but the worker exits cleanly


def test_a_notebook_cell_keeps_its_source_in_tracebacks(tmp_path):
    source = """
import asyncio, linecache
cell = "def objective(config, trial):\\n    return 1 / trial.id  # from the cell\\n"
linecache.cache["<cell 1>"] = len(cell), None, cell.splitlines(True), "<cell 1>"
exec(compile(cell, "<cell 1>", "exec"))

async def kernel():
    print(sweep(objective, executor=Processes()).run_sync().evaluations[0].error)

asyncio.run(kernel())
"""
    done = subprocess.run(
        [sys.executable, "-c", PRELUDE + source], cwd=tmp_path, capture_output=True, text=True
    )
    assert "return 1 / trial.id  # from the cell" in done.stdout, done.stderr


def test_a_file_under_halve_run_can_use_its_siblings(tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/sibling.py").write_text("def score(): return 5")
    (tmp_path / "project/tune.py").write_text(
        PRELUDE
        + "import sibling\n"
        + "def objective(config): return sibling.score()\n"
        + "sweep = sweep(objective, executor=Processes(), checkpoint='sweep.jsonl')\n"
    )
    command = [sys.executable, "-c", "from halve._cli import main; main()", "run", "project/tune.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert halve.load(next(tmp_path.rglob("sweep.jsonl"))).best.score == 5


def test_a_modules_async_client_keeps_its_connection(tmp_path, monkeypatch):
    (tmp_path / "keeps_alive.py").write_text("""
import asyncio, httpx

client, connections, servers = httpx.AsyncClient(trust_env=False), [], []

async def answer(reader, writer):
    connections.append(writer)
    while not reader.at_eof():
        if await reader.readline() == b"\\r\\n":
            writer.write(b"HTTP/1.1 200 OK\\r\\nContent-Length: 1\\r\\n\\r\\n%d" % len(connections))

async def objective(config):
    if not servers:
        servers.append(await asyncio.start_server(answer, "127.0.0.1", 0))
    return int((await client.get(f"http://127.0.0.1:{servers[0].sockets[0].getsockname()[1]}")).text)
""")
    monkeypatch.syspath_prepend(tmp_path)
    result = sweep(
        importlib.import_module("keeps_alive").objective, Plan.flat(4), executor=Processes()
    ).run_sync()
    assert [e.score for e in result.evaluations] == [1] * 4


def test_thread_pools_share_the_cores_unless_the_user_has_sized_them(monkeypatch):
    names = "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"
    for name in names:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("MKL_NUM_THREADS", "5")
    share = str(max(1, usable_cores() // 2))
    assert seen_by_workers(names, Processes(), 2) == [(share, share, "5")] * 2
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    assert seen_by_workers(names, Processes(), 1) == [("7", None, "5")]


@pytest.mark.parametrize(
    ("visible", "gpus", "expected"),
    [(None, [0, 3], ["0", "3"]), ("4, 6,7", [0, 1], ["4", "6"]), ("5", [0, 0, "MIG-a"], ["5", "5", "MIG-a"])],
)
def test_each_worker_sees_its_own_gpu(visible, gpus, expected, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    seen = seen_by_workers(["CUDA_VISIBLE_DEVICES"], Processes(gpus=gpus), len(gpus))
    assert seen == [(device,) for device in expected]


@pytest.mark.parametrize(
    ("gpus", "told"),
    [
        ([0], "concurrency is 2, but gpus lists only 1"),
        ([0, 2], "there is no GPU 2"),
        (2, "must list at least one"),
        ("0,1", "must list at least one"),
        ([], "must list at least one"),
        ([0, -1], "not a UUID"),
        (["cuda:0", "cuda:1"], "not a UUID"),
    ],
)
def test_gpus_that_cannot_work_are_refused(gpus, told, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5")
    with pytest.raises(halve.DefinitionError, match=told):
        sweep(where, Plan.flat(2), executor=Processes(gpus=gpus), concurrency=2)


@pytest.mark.parametrize("executor", ["None", "halve.executors.Processes()"])
@pytest.mark.parametrize("program", [[], ["-m", "halve", "run"]], ids=["python", "halve run"])
def test_the_objective_may_hand_a_scripts_class_to_a_process(program, executor, tmp_path):
    (tmp_path / "tune.py").write_text(f"""
import multiprocessing, halve

class Square:
    def __call__(self, x):
        return x * x

def train(config):
    with multiprocessing.Pool(1) as pool:
        return pool.apply(Square(), [12])

sweep = halve.Sweep(train, {{"x": 1}}, halve.Plan.flat(1), direction="maximize", executor={executor})
if __name__ == "__main__":
    print(sweep.run_sync().best.score)
""")
    done = subprocess.run(
        [sys.executable, *program, "tune.py"], cwd=tmp_path, capture_output=True, text=True, timeout=60
    )
    assert "144" in done.stdout, done.stderr
