"""halve with its default settings, behind the interface that ``workers.simulate`` drives."""

import math

import halve


class Halve:
    """``total`` is in evaluations at the full budget. With None, the sweep is open-ended."""

    def __init__(self, task, seed, workers, total, **options):
        top = task.max_budget
        plan = halve.Plan.auto(top, total and total * top, incremental=task.continues)
        self.scheduler = halve.Scheduler(
            task.space, plan, direction="maximize", seed=seed, concurrency=workers, **options
        )

    def ask(self):
        job = self.scheduler.ask()
        return job and (job, job.config, job.budget, job.previous_budget)

    def tell(self, job, score, seconds):
        self.scheduler.tell(job, math.nan if score is None else score, seconds=seconds)


OURS = {
    "halve": lambda task, seed, workers, horizon: Halve(task, seed, workers, total=horizon),
    "halve-open-ended": lambda task, seed, workers, horizon: Halve(task, seed, workers, total=None),
    "halve-reproducible": lambda task, seed, workers, horizon: Halve(
        task, seed, workers, 4 * workers * horizon
    ),
}
