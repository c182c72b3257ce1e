def history(result):
    """Everything that the promise covers."""
    return [(e.trial_id, e.bracket, e.round, e.budget, e.labels, e.score) for e in result.evaluations]
