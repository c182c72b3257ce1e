import math
import signal
import subprocess
import sys
import threading

import anyio
import attrs
import pytest
from support.scripts import script

import halve
from halve.events import StepReported, SweepFinished
from halve.trackers import MLflow, TensorBoard

pytestmark = pytest.mark.filterwarnings("error:the listener")

PLAN = halve.Plan.of([(3, 2), (1, 4)])
SPACE = {"x": halve.Float(0, 1)}


def train(config):
    for epoch in range(1, 5):
        yield {"score": config["x"] + abs(epoch - 3), "val/loss": epoch, "note": "text"}


def sweep(library, objective=train, space=SPACE, plan=PLAN, **options):
    defaults = {"direction": "minimize", "sampler": halve.samplers.Random()}
    options = defaults | {"listeners": [library.tracker()]} | options
    return halve.Sweep(objective, space, plan, **options)


def assert_mirrors(runs, result):
    last = {e.trial_id: e for e in result.evaluations}
    assert runs.keys() == last.keys()
    for trial_id, evaluation in last.items():
        run = runs[trial_id]
        assert run.parameters["x"] == str(evaluation.config["x"])
        assert (run.error is None) == (evaluation.error is None)
        if evaluation.error is None:
            assert run.series["score"] == [(step, pytest.approx(score)) for step, score in evaluation.curve]


async def test_each_trial_has_its_curves(library):
    result = await sweep(library, score_from="best", concurrency=2).run()
    (runs,) = library.sweeps()
    assert_mirrors(runs, result)
    series = runs[result.best.trial_id].series
    assert series.keys() == {"score", "val/loss", "round_score", "budget"}
    assert series["val/loss"] == [(1, 1), (2, 2), (3, 3), (4, 4)]
    assert series["round_score"][-1] == (4, pytest.approx(result.best.score))


def test_a_step_is_written_while_its_trial_runs(library):
    tracker = library.tracker()
    written = threading.Event()
    seen = []

    def listen(event):
        tracker(event)
        if isinstance(event, StepReported):
            written.set()

    def objective(config):
        yield 0.5
        assert written.wait(60)
        seen.extend(library.sweeps())
        yield 0.25

    sweep(library, objective, plan=halve.Plan.flat(1, budget=2), listeners=[listen]).run_sync()
    assert seen[0][0].series == {"score": [(1, 0.5)]}


def test_objectives_limits_and_failures(library):
    def objective(config, budget):
        if config["x"] == 0.5:
            raise ValueError("# no *luck*")
        return {"accuracy": config["x"], "seconds": budget * config["x"], "by": {"class": 0.25}}

    result = sweep(
        library,
        objective,
        {"x": [0.25, 0.5, 0.75]},
        direction={"accuracy": "maximize", "seconds": "minimize"},
        require={"seconds": (None, 1)},
    ).run_sync()
    (runs,) = library.sweeps()
    assert_mirrors(runs, result)
    by_x = {run.parameters["x"]: run for run in runs.values()}
    assert "ValueError: # no *luck*" in by_x["0.5"].error
    assert by_x["0.75"].series["feasible"] == [(2, 0)]
    assert by_x["0.25"].series["feasible"] == [(2, 1), (4, 1)]
    assert by_x["0.25"].series["seconds"] == [(2, 0.5), (4, 1)]
    assert by_x["0.25"].series["accuracy"] == by_x["0.25"].series["by.class"] == [(2, 0.25), (4, 0.25)]


@pytest.mark.parametrize("kind", ["board", "flow", "database"])
def test_odd_names_and_values_are_kept_once_and_secrets_not_at_all(request, kind, checkpoint):
    library = request.getfixturevalue(kind)
    prompt = "Be brief.\r\n\tOr not: 你好. " * 500
    space = SPACE | {
        "opt": {"lr": halve.Choice([0.5]), "betas": halve.Choice([(0.9, 0.99)])},
        "prompt": [prompt],
        "../a (b)": [None],
        "lone": ["\ud800"],
        "act": [math.tanh],
        "password": ["correct-horse-battery"],
    }

    def objective(config):
        odd = {"top@1": 1, "top#1": 2, "n" * 300: 3, "": 4, "\ud800": 5, "huge": 1e300, "inf": -math.inf}
        yield {"score": math.nan, "nan": math.nan, **odd}
        if config["x"] == 0.5:
            raise ValueError(f"can't log in with {config['password']}")
        yield config["x"]

    plan = halve.Plan.flat(3, budget=2)
    first = [{"x": 0.25}, {"x": 0.5}]
    twice = sweep(library, objective, space, plan, checkpoint=checkpoint, initial_configs=first)
    twice.run_sync()
    (runs,) = library.sweeps()
    assert "can't log in with [redacted]" in runs[1].error
    wanted = {"opt.lr": "0.5", "opt.betas": "[0.9, 0.99]", "act": "math.tanh", "prompt": prompt}
    assert {name: str(runs[0].parameters[name]) for name in wanted} == wanted
    assert runs[0].parameters["password"] == "[redacted option 0]"
    assert {1, 2, 3, 4, 5} <= {pairs[0][1] for pairs in runs[0].series.values() if pairs[0][0] == 1}
    before = library.everything()
    assert not any(b"horse" in content for content in before.values())
    twice.run_sync()
    assert library.everything() == before


def test_a_finished_sweep_adds_nothing_even_from_a_moved_checkpoint(library, checkpoint):
    sweep(library, checkpoint=checkpoint).run_sync()
    before = library.everything()
    sweep(library, checkpoint=checkpoint.rename(checkpoint.with_name("moved.jsonl"))).run_sync()
    assert library.everything() == before


async def test_sweeps_that_share_a_tracker_do_not_mix(library):
    listeners = [library.tracker()]
    sweeps = [sweep(library, seed=seed, listeners=listeners) for seed in (1, 2)]
    async with anyio.create_task_group() as tasks:
        for each in sweeps:
            tasks.start_soon(each.run)
    found = sorted(library.sweeps(), key=lambda runs: float(runs[0].parameters["x"]))
    results = sorted((each.last_result for each in sweeps), key=lambda r: r.evaluations[0].config["x"])
    for runs, result in zip(found, results, strict=True):
        assert_mirrors(runs, result)


KILLED = """
import threading

tracker = TRACKER
stuck = threading.Event()

def lagging(event):
    if not stuck.is_set():
        tracker(event)
    if isinstance(event, halve.events.StepReported) and event.job.trial_id == 1:
        stuck.set()

def train(config, trial):
    for epoch in range(1, 5):
        yield config["x"] + 1 / epoch
        if trial.id == 1:
            stuck.wait()
        if trial.id == int(sys.argv[1]):
            os.kill(os.getpid(), signal.SIGKILL)

plan = halve.Plan.flat(4, budget=4)
sweep(train, plan, checkpoint="sweep.jsonl", listeners=[lagging], version=1).run_sync()
"""


@pytest.mark.parametrize(
    ("kind", "victim"), [("board", 3), ("flow", 3), ("board", 1)], ids=["board", "flow", "trained_again"]
)
def test_a_resume_after_a_kill_loses_and_repeats_nothing(request, tmp_path, checkpoint, kind, victim):
    library = request.getfixturevalue(kind)
    with script(tmp_path, KILLED.replace("TRACKER", library.source), victim) as process:
        assert process.wait(120) == -signal.SIGKILL, process.stderr.read()
    assert len(halve.load(checkpoint).evaluations) == victim
    (runs,) = library.sweeps()
    assert [len(runs[trial].series["score"]) for trial in sorted(runs)] == [4, 1]
    plan = halve.Plan.flat(4, budget=4)
    result = sweep(library, plan=plan, direction="maximize", checkpoint=checkpoint, version=1).run_sync()
    (runs,) = library.sweeps()
    assert_mirrors(runs, result)


def test_a_failure_that_is_mended_is_no_longer_shown(library, checkpoint):
    def broken(config, budget):
        return 1 / 0

    with pytest.raises(halve.SweepAborted):
        sweep(library, broken, checkpoint=checkpoint).run_sync()
    assert all(run.error for run in library.sweeps()[0].values())
    result = sweep(library, lambda config, budget: config["x"], checkpoint=checkpoint).run_sync()
    (runs,) = library.sweeps()
    assert_mirrors(runs, result)


def test_the_thread_of_an_earlier_run_gives_way(library, checkpoint):
    events = []
    sweep(library, checkpoint=checkpoint, listeners=[events.append]).run_sync()
    earlier = library.tracker()
    earlier(events[0])
    result = sweep(library, checkpoint=checkpoint).run_sync()
    for event in events[1:]:
        earlier(event)
    (runs,) = library.sweeps()
    assert_mirrors(runs, result)


def test_a_torn_event_file_is_made_good(board, checkpoint):
    result = sweep(board, checkpoint=checkpoint).run_sync()
    for (path, content), length in zip(board.everything().items(), (0, 60, -30), strict=True):
        path.write_bytes(content[:length])
    sweep(board, checkpoint=checkpoint).run_sync()
    assert_mirrors(board.sweeps()[0], result)


def test_a_tracker_catches_up_after_an_error(board):
    tracker = board.tracker()
    events = []
    result = sweep(board, listeners=[events.append]).run_sync()
    board.folder.write_text("in the way")
    with pytest.raises(NotADirectoryError):
        for event in events:
            tracker(event)
    board.folder.unlink()
    tracker(events[-1])
    assert_mirrors(board.sweeps()[0], result)


def test_tensorboard_lists_the_trials_on_its_hparams_page(board):
    from tensorboard import context
    from tensorboard.backend.event_processing import data_provider, plugin_event_multiplexer
    from tensorboard.plugins import base_plugin
    from tensorboard.plugins.hparams import api_pb2, backend_context, list_session_groups

    result = sweep(board).run_sync()
    events = plugin_event_multiplexer.EventMultiplexer().AddRunsFromDirectory(str(board.folder)).Reload()
    provider = data_provider.MultiplexerDataProvider(events, str(board.folder))
    backend = backend_context.Context(base_plugin.TBContext(data_provider=provider))
    request = api_pb2.ListSessionGroupsRequest(allowed_statuses=api_pb2.Status.values(), slice_size=10)
    rows = list_session_groups.Handler(context.RequestContext(), backend, "", request).run().session_groups
    scores = {
        row.hparams["x"].number_value: next(m.value for m in row.metric_values if m.name.tag == "score")
        for row in rows
    }
    assert scores == pytest.approx({e.config["x"]: e.score for e in result.evaluations})


def test_tensorboard_needs_no_framework():
    code = """if True:
        import sys, halve
        options = dict(direction="maximize", listeners=[halve.trackers.TensorBoard("runs")])
        halve.Sweep(lambda config: 1, {"x": [1, 2]}, halve.Plan.flat(2), **options).run_sync()
        print(*{"torch", "tensorflow", "mlflow"} & set(sys.modules))
    """
    assert subprocess.check_output([sys.executable, "-c", code], text=True, stderr=subprocess.STDOUT) == "\n"


@pytest.mark.parametrize("folder", [None, "s3://bucket/runs", __file__, f"{__file__}/runs"])
def test_a_bad_folder_is_refused(folder):
    with pytest.raises(halve.DefinitionError, match="TensorBoard needs"):
        TensorBoard(folder)


def test_a_missing_library_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "mlflow", None)
    monkeypatch.delitem(sys.modules, "halve.trackers._mlflow", raising=False)
    with pytest.raises(ImportError, match=r"halve\[mlflow\]"):
        MLflow()


def test_mlflow_leaves_the_active_run_alone(flow, monkeypatch):
    import mlflow

    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "mine")
    with mlflow.start_run() as mine:
        result = sweep(flow).run_sync()
        assert mlflow.active_run() is mine
        assert flow.client.get_run(mine.info.run_id).to_dictionary() == mine.to_dictionary()
    experiment = mine.info.experiment_id
    (parent,) = (run for run in flow.runs(None, experiment) if run.info.run_id != mine.info.run_id)
    assert parent.data.metrics == {"best_score": result.best.score}
    assert parent.data.tags["halve.best_trial_id"] == str(result.best.trial_id)
    assert [run.info.status for run in (parent, *flow.runs(parent, experiment))] == ["FINISHED"] * 4


async def test_mlflow_marks_what_was_interrupted(flow):
    async def objective(config, budget):
        scope.cancel()
        await anyio.sleep_forever()

    tracker = flow.tracker()
    ended = threading.Event()

    def listen(event):
        tracker(event)
        if isinstance(event, SweepFinished):
            ended.set()

    with anyio.CancelScope() as scope:
        await sweep(flow, objective, listeners=[listen]).run()
    assert ended.wait(60)
    (parent,) = flow.runs()
    assert [run.info.status for run in (parent, *flow.runs(parent))] == ["KILLED"] * 2


def test_a_confirmation_keeps_each_of_its_runs(library, checkpoint):
    result = sweep(library, checkpoint=checkpoint, listeners=[]).run_sync()
    for _ in range(2):
        confirmed = sweep(library, checkpoint=checkpoint).confirm_sync(result, top=2, repeats=2)
        (runs,) = library.sweeps()
        assert_mirrors(runs, attrs.evolve(confirmed, evaluations=confirmed.runs))
        assert len(runs) == 4
