"""As a run over examples starts: records which examples and objective it has, and takes in earlier calls."""

from collections.abc import Iterator

from .._calls.examples import OverExamples
from .._calls.reuse import refusal
from .._journal.records import ExamplesLine, InheritedLine, ObjectiveLine, ReuseLine, store_metrics
from .._model.examples import CallRecord
from .._model.result import Result

_PER_LINE = 100_000  # examples


def opening_lines(
    record: CallRecord,
    dataset: OverExamples,
    max_budget: int,
    digests: dict[str, str],
    warm_start: Result | None,
) -> Iterator[ReuseLine]:
    """Whatever the record lacks. Each line must be applied to it before the next is asked for."""
    for first in range(0, max_budget, _PER_LINE):
        part = slice(first, min(first + _PER_LINE, max_budget))
        line = ExamplesLine(first, list(dataset.indices[part]), list(dataset.keys[part]))
        if (line.indices, line.keys) != (record.indices[part], record.keys[part]):
            yield line
    earlier = None if warm_start is None else warm_start.calls
    why_not = None if warm_start is None else refusal(earlier, digests, dataset.aggregate is not None)
    own = None
    if dataset.by_content:
        # What a resume has changed, unnoticed, matches no later objective: the calls are a mixture.
        before = digests if record.objective is None else record.objective
        own = {
            name: digests[name] if digests.get(name) == before.get(name) else "" for name in before | digests
        }
    if (own, why_not) != (record.objective, record.refusal):
        yield ObjectiveLine(own, why_not)
    for config, example, outcome in earlier.passed_on() if earlier and not why_not else ():
        if example not in record.inherited.get(config, ()):
            yield InheritedLine(config, example, outcome.score or 0.0, store_metrics(outcome.metrics))
