"""How each kind of objective turns jobs into calls, and replies into evaluations."""
