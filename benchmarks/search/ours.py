"""halve with its default settings, behind the interface that ``workers.simulate`` drives."""

import math

import halve


class Halve:
    def __init__(self, task, seed, workers, total=50, **options):
        top = task.max_budget
        plan = halve.Plan.auto(top, total * top, incremental=task.continues)
        self.scheduler = halve.Scheduler(
            task.space, plan, direction="maximize", seed=seed, concurrency=workers, **options
        )

    def ask(self):
        job = self.scheduler.ask()
        return job and (job, job.config, job.budget, job.previous_budget)

    def tell(self, job, score):
        self.scheduler.tell(job, math.nan if score is None else score)
