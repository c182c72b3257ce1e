"""As a run over examples starts: records which examples and objective it has, and takes in earlier calls."""

import warnings
from collections.abc import Iterator

from .._calls.examples import OverExamples
from .._calls.reuse import refusal
from .._journal.records import ExamplesLine, InheritedLine, ObjectiveLine, ReuseLine, store_metrics
from .._model.examples import CallRecord
from .._model.result import Result
from .._source.record import exact_changes

_MIXED = "If that changes the answers, stop, and use a new checkpoint. If not, pass accept_changes=True"
_PER_LINE = 100_000  # examples


def opening_lines(
    record: CallRecord,
    dataset: OverExamples,
    max_budget: int,
    digests: dict[str, str],
    warm_start: Result | None,
    accept_changes: bool,
) -> Iterator[ReuseLine]:
    """Whatever the record lacks. Each line must be applied to it before the next is asked for."""
    for first in range(0, max_budget, _PER_LINE):
        part = slice(first, min(first + _PER_LINE, max_budget))
        line = ExamplesLine(first, list(dataset.indices[part]), list(dataset.keys[part]))
        if (line.indices, line.keys) != (record.indices[part], record.keys[part]):
            yield line
    earlier = None if warm_start is None else warm_start.calls
    why_not = (
        None
        if warm_start is None
        else refusal(earlier, digests, dataset.aggregate is not None, accept_changes)
    )
    own = None
    if dataset.by_content:
        # What has changed since the last run matches no later objective: the calls are a mixture.
        before = digests if record.objective is None or accept_changes else record.objective
        if changes := exact_changes(
            {name: old or digests.get(name, "") for name, old in before.items()}, digests
        ):
            warnings.warn(
                f"since this checkpoint's last run, {'; '.join(changes)}. {_MIXED}", RuntimeWarning, 1
            )
        own = {
            name: digests[name] if digests.get(name) == before.get(name) else "" for name in before | digests
        }
    if (own, why_not) != (record.objective, record.refusal):
        yield ObjectiveLine(own, why_not)
    for config, example, outcome in earlier.passed_on() if earlier and not why_not else ():
        if example not in record.inherited.get(config, ()):
            yield InheritedLine(config, example, outcome.score or 0.0, store_metrics(outcome.metrics))
