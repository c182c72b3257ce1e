import functools
import signal
import threading
import warnings

import anyio
import pytest
from support.scripts import script
from support.virtual_time import BACKENDS, run_virtual

import halve
from halve.events import EvaluationFinished, StepReported, SweepFinished, SweepStarted


def train(config):
    for epoch in range(1, 10):
        yield config["x"] + 1 / epoch


def sweep(objective=train, space=None, **options):
    plan = halve.Plan.hyperband(9, eta=3)
    space = space or {"x": halve.Float(0, 1)}
    return halve.Sweep(
        objective, space, plan, direction="minimize", sampler=halve.samplers.Random(), **options
    )


class Held:
    """It takes no event until it is released."""

    def __init__(self):
        self.events = []
        self.released = threading.Event()

    def __call__(self, event):
        assert self.released.wait(60)
        self.events.append(event)

    def release_at_the_end(self, event):
        if isinstance(event, SweepFinished):
            self.released.set()


async def test_a_listener_gets_what_events_yields():
    heard = []
    async with sweep(listeners=[heard.append], concurrency=3).events() as events:
        seen = [event async for event in events]
    assert heard == seen
    assert {SweepStarted, StepReported, EvaluationFinished, SweepFinished} <= set(map(type, heard))


async def test_a_slow_listener_holds_up_neither_the_sweep_nor_another_listener():
    held = Held()
    result = await sweep(listeners=[held, held.release_at_the_end]).run()
    assert held.events[-1] == SweepFinished(result)
    assert any(isinstance(event, StepReported) for event in held.events)
    assert result == await sweep().run()


async def test_listeners_have_had_every_event_when_a_sweep_aborts():
    held = Held()
    with pytest.raises(halve.SweepAborted):
        await sweep(lambda config, budget: 1 / 0, listeners=[held, held.release_at_the_end]).run()
    assert held.events[-1].result.stop_reason == "aborted"


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_virtual_clock_stands_still_for_a_listener(backend):
    async def objective(config, budget):
        await anyio.sleep(budget)
        return config["x"]

    async def duration(listeners):
        with anyio.fail_after(10_000):
            await sweep(objective, listeners=listeners).run()
        return anyio.current_time()

    held = Held()
    assert run_virtual(backend, duration, [held, held.release_at_the_end]) == run_virtual(
        backend, duration, []
    )
    assert isinstance(held.events[-1], SweepFinished)


async def test_cancelling_ends_the_wait_for_a_stuck_listener():
    held = Held()
    async with sweep(listeners=[held]).events() as events:
        async for event in events:
            if isinstance(event, SweepFinished):
                break
    assert events.result.finished
    assert held.events == []
    held.released.set()


@pytest.mark.parametrize("kind", [ValueError, SystemExit, KeyboardInterrupt])
def test_an_error_is_shown_once_without_secrets(kind):
    space = {"x": halve.Float(0, 1), "password": ["correct-horse-battery"]}
    heard = []

    def broken(event):
        heard.append(event)
        raise kind(f"can't send {sweep(space=space).space['password'][0]} \x1b[2J")

    with pytest.warns(RuntimeWarning, match="the listener broken failed on SweepStarted") as shown:
        result = sweep(space=space, listeners=[broken]).run_sync()
    (warning,) = shown
    assert r"can't send [redacted] \x1b[2J" in str(warning.message)
    assert heard[-1] == SweepFinished(result)
    assert result == sweep(space=space).run_sync()


def test_an_error_stops_nothing_where_warnings_are_errors(capsys):
    with warnings.catch_warnings(action="error"):
        assert sweep(listeners=[lambda event: anyio.sleep(0)]).run_sync().finished
    assert capsys.readouterr().err.count("TypeError: it returned a coroutine") == 1


async def awaited(event, extra=None):
    pass


class Awaited:
    async def __call__(self, event):
        pass


@pytest.mark.parametrize(
    ("listeners", "message"),
    [
        (print, "must be a list of functions"),
        (None, "must be a list of functions"),
        ("tensorboard", "must be a list of functions"),
        ([print, 3], r"listeners\[1\] must be a function"),
        ([Held], "is a class"),
        ([lambda: None], "must take one argument"),
        ([train], "is a generator"),
        ([awaited], r"is async.*sweep.events\(\)"),
        ([functools.partial(awaited, extra=1)], "is async"),
        ([Awaited()], "is async"),
    ],
)
def test_bad_listeners_are_refused(listeners, message):
    with pytest.raises(halve.DefinitionError, match=message):
        sweep(listeners=listeners)


STUCK = """
import threading, anyio

async def objective(config):
    if sys.argv[2] == "running":
        await anyio.sleep_forever()
    return 1

def tell(event):
    print(type(event).__name__, flush=True)

listeners = [lambda event: threading.Event().wait(), tell]
anyio.run(sweep(objective, halve.Plan.flat(1), listeners=listeners).run, backend=sys.argv[1])
"""


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize(("when", "cue"), [("running", "EvaluationStarted"), ("ended", "SweepFinished")])
def test_a_signal_ends_a_run_whose_listener_is_stuck(tmp_path, backend, number, when, cue):
    with script(tmp_path, STUCK, backend, when) as process:
        assert cue in map(str.strip, process.stdout)
        process.send_signal(number)
        assert process.wait(20) == -number
        assert process.stdout.read().split() == ["SweepFinished"] * (when == "running")
