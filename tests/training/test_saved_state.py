import os
import random
import shutil
import signal
import tempfile
from collections import Counter
from pathlib import Path

import anyio
import pytest
from support.history import history
from support.scripts import script
from support.training import continuing, epochs, folders, from_scratch, sweep

import halve
from halve import Limits, Plan

PLAN = Plan.hyperband(9)
BRACKET = Plan.of([(9, 1), (3, 3), (1, 9)])


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def unbroken(plan):
    return history(sweep(from_scratch, plan).run_sync())


def stop_at_budget(stop, checkpoint, plan=BRACKET):
    def objective(config, budget, trial):
        reply = continuing(config, budget, trial)
        if budget == stop:
            raise KeyboardInterrupt
        return reply

    with pytest.raises(KeyboardInterrupt):
        sweep(objective, plan, checkpoint=checkpoint, version=1).run_sync()
    return halve.load(checkpoint)


@pytest.mark.parametrize("durable", [False, True])
async def test_each_epoch_is_trained_once_and_only_the_best_are_kept(durable, checkpoint):
    plan = Plan.hyperband(27)
    result = await sweep(continuing, plan, concurrency=4, checkpoint=checkpoint if durable else None).run()
    assert history(result) == history(await sweep(from_scratch, plan).run())
    assert epochs(result) == plan.total_budget(incremental=True)
    kept = result.leaderboard(3 if durable else 1)
    assert [folder.name for folder in folders(result)] == sorted(e.state.folder for e in kept)
    assert (result.best_dir / "deep/weights").read_text() == str(sum(range(28)))


def test_folders_are_made_only_if_used(checkpoint, temporary):
    seen = []

    def objective(config, budget, trial):
        seen.append((trial.id, trial.seed, budget, trial.previous_budget, trial.load_dir))
        return config["x"]

    for path in (None, checkpoint):
        assert sweep(objective, BRACKET, checkpoint=path).run_sync().best_dir is None
    assert not list(checkpoint.parent.glob("*.state")) + os.listdir(temporary)
    assert {entry[2:] for entry in seen} == {(1, 0, None), (3, 1, None), (9, 3, None)}
    assert len({entry[:2] for entry in seen}) == len({entry[1] for entry in seen}) == 9


def test_disk_use_follows_the_trials_that_are_alive(checkpoint):
    counts = []

    def objective(config, budget, trial):
        counts.append(len(os.listdir(trial.save_dir.parent)))
        return config["x"]

    sweep(objective, BRACKET * 12, checkpoint=checkpoint).run_sync()
    assert max(counts) <= 3 + 3 + 1  # the best so far, a round's leaders, and the running trial


@pytest.mark.parametrize("executor", ["None", "Processes()"])
def test_kills_in_mid_round_train_no_recorded_epoch_again(executor, tmp_path):
    source = f"""
        sys.path.append({str(Path(__file__).parent.parent)!r})
        from support.training import continuing
        orchestrator, fatal = os.getpid(), int(sys.argv[1])

        def objective(config, budget, trial):
            reply = continuing(config, budget, trial)
            if budget == fatal:
                (trial.save_dir / "deep/weights").write_text("half a fi")
                os.kill(orchestrator, signal.SIGKILL)
                time.sleep(600)
            return reply

        plan = halve.Plan.hyperband(9)
        options = dict(concurrency=2, checkpoint="sweep.jsonl", version=1)
        sweep(objective, plan, executor={executor}, **options).run_sync()
    """
    for fatal in (3, 9):
        with script(tmp_path, source, fatal) as process:
            assert process.wait(120) == -signal.SIGKILL, process.stderr.read()
    result = sweep(continuing, PLAN, checkpoint=tmp_path / "sweep.jsonl", version=1).run_sync()
    assert history(result) == unbroken(PLAN)
    assert epochs(result) == PLAN.total_budget(incremental=True)
    assert len(folders(result)) == 3


@pytest.mark.parametrize("seed", range(4))
async def test_an_outage_costs_no_state(seed, checkpoint):
    chance, calls = random.Random(seed), Counter()
    lasts = chance.randrange(2, PLAN.n_evaluations - 4)

    async def objective(config, budget, trial):
        calls["started"] += 1
        is_down = calls["started"] > lasts
        reply = continuing(config, budget, trial)
        await anyio.sleep(chance.random() / 500)
        return 1 / 0 if is_down else reply

    limits = Limits(max_consecutive_failures=3)
    with pytest.raises(halve.SweepAborted):
        await sweep(objective, PLAN, concurrency=3, checkpoint=checkpoint, limits=limits).run()
    result = await sweep(continuing, PLAN, concurrency=3, checkpoint=checkpoint).run()
    assert history(result) == history(await sweep(from_scratch, PLAN).run())
    assert epochs(result) == PLAN.total_budget(incremental=True)


@pytest.mark.parametrize(
    "damage",
    [
        shutil.rmtree,
        lambda root: [path.unlink() for path in root.glob("*/deep/weights")],
        lambda root: [path.write_text("") for path in root.glob("*/deep/weights")],
    ],
)
def test_a_trial_whose_state_is_missing_restarts(damage, checkpoint):
    damage(stop_at_budget(9, checkpoint).state_dir)
    result = sweep(continuing, BRACKET, checkpoint=checkpoint, version=1).run_sync()
    assert history(result) == unbroken(BRACKET)
    assert result.best.metrics["epochs"] == 9


def test_a_trial_that_stops_saving_restarts():
    def objective(config, budget, trial):
        return from_scratch(config, budget) if budget == 3 else continuing(config, budget, trial)

    assert history(sweep(objective, BRACKET).run_sync()) == unbroken(BRACKET)


def test_a_sweep_can_be_moved_and_extended(tmp_path):
    (tmp_path / "here").mkdir()
    stop_at_budget(9, tmp_path / "here/sweep.jsonl")
    moved = (tmp_path / "here").rename(tmp_path / "there") / "sweep.jsonl"
    for plan in (BRACKET, BRACKET * 5):
        result = sweep(continuing, plan, checkpoint=moved, version=1).run_sync()
        assert epochs(result) == plan.total_budget(incremental=True)
        assert halve.load(moved).best_dir == result.best_dir
        assert result.best_dir.is_relative_to(tmp_path / "there")
    assert {folder.name for folder in folders(result)} == {e.state.folder for e in result.leaderboard(3)}


def test_a_finished_sweep_clears_what_a_kill_left_and_nothing_else(checkpoint):
    result = sweep(continuing, BRACKET, checkpoint=checkpoint).run_sync()
    shutil.copytree(result.best_dir, f"{result.best_dir}0")
    (result.state_dir / "notes").mkdir()
    sweep(continuing, BRACKET, checkpoint=checkpoint).run_sync()
    assert set(folders(result)) == {result.best_dir, result.state_dir / "notes"}


def test_a_retry_starts_from_the_same_state_with_an_empty_folder(checkpoint):
    attempts = Counter()

    def objective(config, budget, trial):
        reply = continuing(config, budget, trial)
        attempts[budget] += 1
        if budget == 9 and attempts[budget] == 1:
            raise halve.Retry(after=0)
        return reply

    result = sweep(objective, BRACKET, checkpoint=checkpoint).run_sync()
    assert history(result) == unbroken(BRACKET)
    assert (attempts[9], result.best.metrics["epochs"], folders(result)) == (2, 6, [result.best_dir])


def test_a_failed_promotion_can_be_mended_from_the_state_that_it_began_with(checkpoint):
    doomed = set()

    def objective(config, budget, trial):
        if budget == 3 and not doomed:
            doomed.add(trial.id)
        if budget == 3 and trial.id in doomed and not os.path.exists(f"{checkpoint}.mended"):
            raise ValueError("a bug")
        return continuing(config, budget, trial)

    assert sweep(objective, BRACKET, checkpoint=checkpoint).run_sync().finished
    Path(f"{checkpoint}.mended").touch()
    result = sweep(objective, BRACKET, checkpoint=checkpoint, accept_changes=True).run_sync()
    (mended,) = (e for e in result.evaluations if e.trial_id in doomed and e.budget == 3)
    assert mended.metrics["epochs"] == 2
