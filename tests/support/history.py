def history(result):
    """Each evaluation's place, config and score, for sweeps whose objectives differ in all else."""
    return [(e.trial_id, e.bracket, e.round, e.budget, e.labels, e.score) for e in result.evaluations]


def whole_history(result):
    """Everything that the promise covers."""
    extras = [(e.metrics, e.error, e.stderr, e.reached) for e in result.evaluations]
    return list(zip(history(result), extras, strict=True))
