"""Whole sweeps through ``Scheduler``, for tests of what is proposed."""

import halve


def run(space, objective, plan, sampler, direction="minimize", **options):
    """The result of ``objective(config, budget)``. An int stands for a flat plan."""
    plan = halve.Plan.flat(plan) if isinstance(plan, int) else plan
    scheduler = halve.Scheduler(space, plan, direction=direction, sampler=sampler, **options)
    while job := scheduler.ask():
        scheduler.tell(job, objective(job.config, job.budget))
    return scheduler.result()


def configs(result):
    """Each trial's config, in plan order."""
    return list({evaluation.trial_id: evaluation.config for evaluation in result.evaluations}.values())


def column(result, name):
    return [config[name] for config in configs(result) if name in config]


def constant(config, budget):
    return 0.0
