"""The limits of a run."""

from typing import Any

from attrs import Attribute, field, frozen, validators

from .._util.errors import finite_number, positive_number, whole_number


def _positive(_: object, attribute: Attribute[Any], value: Any) -> None:
    positive_number(attribute.name, value)


def _not_negative(_: object, attribute: Attribute[Any], value: Any) -> None:
    if value != 0:
        positive_number(attribute.name, value)


def _finite(_: object, attribute: Attribute[Any], value: Any) -> None:
    finite_number(attribute.name, value)


def _count(_: object, attribute: Attribute[Any], value: Any) -> None:
    whole_number(attribute.name, value, minimum=0 if attribute.name == "max_paused" else 1)


@frozen(kw_only=True)
class Limits:
    """When a sweep stops, and how its calls are paced.

    Times are in seconds. All of these may change on a resume.

    Attributes:
        timeout: for one attempt. Queueing and backoff don't count.
        retry_for: how long one call is retried after a 408, 429, 5xx or lost connection.
        max_consecutive_failures: so many failures in a row abort the sweep.
        max_time: nothing starts after this long, in each run.
        max_cost: nothing starts that would take the checkpoint's total ``"cost"`` past this.
        target: nothing starts once a score at the top budget is this good.
        requests_per_minute: attempts are spaced evenly at this rate.
        max_paused: the most stepwise trials kept paused between rounds. By default 32, or 6 per unit of
            concurrency; 12 or 3 if each is a process; and none with ``gpus``.
    """

    timeout: float | None = field(default=None, validator=validators.optional(_positive))
    retry_for: float = field(default=900, validator=_not_negative)
    max_consecutive_failures: int = field(default=20, validator=_count)
    max_time: float | None = field(default=None, validator=validators.optional(_not_negative))
    max_cost: float | None = field(default=None, validator=validators.optional(_not_negative))
    target: float | None = field(default=None, validator=validators.optional(_finite))
    requests_per_minute: float | None = field(default=None, validator=validators.optional(_positive))
    max_paused: int | None = field(default=None, validator=validators.optional(_count))
