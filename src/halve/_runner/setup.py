"""A checked sweep, as the runner takes it."""

from pathlib import Path
from typing import Any

from attrs import frozen

from .._calls.task import Task
from .._scheduling.definition import Definition
from .._values.limits import Limits
from ..executors._base import Executor


@frozen(kw_only=True)
class Setup:
    definition: Definition
    lookahead_is_pinned: bool
    version: Any
    fingerprint: str | None  # of the examples
    task: Task
    executor: Executor
    concurrency: int
    limits: Limits
    checkpoint: Path | None
