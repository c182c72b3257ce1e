"""The immutable values of a sweep, with no I/O: plans, goals, evaluations and results."""
