"""Disk use over a thousand trials that each save 100 kB in every round. About 20 seconds."""

import os
import tempfile
from pathlib import Path

import anyio
from common import is_quick, sweep, table

from halve import Plan, events

SIZE = 100_000


async def measure(name, plan):
    alive, most_alive, peak = set(), 0, 0

    def train(config, budget, trial):
        nonlocal peak
        (trial.save_dir / "weights").write_bytes(bytes(SIZE))
        peak = max(peak, len(os.listdir(trial.save_dir.parent)))
        return config["x"]

    with tempfile.TemporaryDirectory() as folder:
        async with sweep(train, plan, concurrency=4, checkpoint=Path(folder, "sweep.jsonl")).events() as run:
            async for event in run:
                match event:
                    case events.EvaluationStarted(job):
                        alive.add(job.trial_id)
                        most_alive = max(most_alive, len(alive))
                    case events.TrialEliminated(e):
                        alive.discard(e.trial_id)
                    case events.EvaluationFinished(e) if e.budget == plan.max_budget:
                        alive.discard(e.trial_id)
        left = len(os.listdir(run.result.state_dir))
    return name, f"{plan.n_trials:,}", f"{plan.n_evaluations:,}", most_alive, peak, left


if __name__ == "__main__":
    trials = 100 if is_quick(__doc__) else 1000
    repeats = -(-trials // Plan.hyperband(27).n_trials)
    plans = {
        f"`hyperband(27) * {repeats}`": Plan.hyperband(27) * repeats,
        f"`successive_halving({trials})`": Plan.successive_halving(trials),
    }
    table(
        ["Plan", "Trials", "Folders saved", "Most trials alive", "Most folders on disk", "Left at the end"],
        (anyio.run(measure, name, plan) for name, plan in plans.items()),
    )
