"""Where the objective runs. The same sweep gives the same history on each executor."""

__all__: list[str] = []
