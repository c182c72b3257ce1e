"""A checked sweep, as the runner takes it."""

from pathlib import Path
from typing import TYPE_CHECKING

from attrs import frozen

from .._calls.examples import OverExamples
from .._calls.task import Task
from .._scheduling.definition import Definition
from .._values.limits import Limits
from ..executors._base import Executor

if TYPE_CHECKING:
    from .._journal.header import Header


@frozen(kw_only=True)
class Setup:
    definition: Definition
    lookahead_is_pinned: bool
    task: Task
    examples: OverExamples | None
    executor: Executor
    concurrency: int
    limits: Limits
    checkpoint: Path | None
    header: "Header | None"  # set if there is a checkpoint
    accept_changes: bool
