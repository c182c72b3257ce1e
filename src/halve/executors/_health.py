"""The health of worker processes that belong to the user, and so can't be replaced.

- A worker is in doubt from a failure until a call that began after it gives a score. Meanwhile it declines
  decisive calls. The worker keeps this record itself, since the damage outlasts a run.
- A worker that keeps failing is shunned, once a call that it failed has succeeded on another. Invalid configs
  fail everywhere, so they get no worker shunned.
- It is tried again after the others have had some successes, and twice as many after each relapse.
"""

import threading

from attrs import Factory, define

from .._calls.objective import Call
from .._calls.reply import Reply
from .._space.space import Point
from ._protocol import may_have_harmed_worker

_LONG_STREAK = 3  # more than the ordinary attempts of one call


class OwnHealth:
    """What a worker process knows of itself. Its threads share it."""

    def __init__(self) -> None:
        self.failures = 0
        self._outlived = 0
        self._lock = threading.Lock()

    @property
    def is_in_doubt(self) -> bool:
        return self.failures > self._outlived

    def note(self, reply: Reply, failures_at_start: int) -> None:
        with self._lock:
            if may_have_harmed_worker(reply):
                self.failures += 1
            elif reply.outcome.score is not None:
                self._outlived = max(self._outlived, failures_at_start)


@define
class _Streak:
    """A worker's failures since its last score."""

    length: int = 0
    calls: set[tuple[Point, int]] = Factory(set)
    is_to_blame: bool = False
    times_shunned: int = 0
    shunned_until: int = 0  # in the run's successes


class HealthRecords:
    """What a run knows of its workers, by name."""

    def __init__(self, concurrency: int) -> None:
        self._concurrency = concurrency
        self._successes = 0
        self._streaks: dict[str, _Streak] = {}

    def shunned(self) -> frozenset[str]:
        return frozenset(name for name in self._streaks if self._is_shunned(self._streaks[name]))

    def note(self, worker: str, call: Call, reply: Reply) -> None:
        key = call.point, call.budget
        if may_have_harmed_worker(reply):
            streak = self._streaks.setdefault(worker, _Streak())
            streak.length += 1
            streak.calls.add(key)
            self._review(streak)
        elif reply.outcome.score is not None:
            self._successes += 1
            self._streaks.pop(worker, None)
            for streak in self._streaks.values():
                if key in streak.calls and not streak.is_to_blame:
                    streak.is_to_blame = True
                    self._review(streak)

    def _review(self, streak: _Streak) -> None:
        if streak.is_to_blame and streak.length >= _LONG_STREAK and not self._is_shunned(streak):
            streak.times_shunned += 1
            streak.shunned_until = self._successes + self._concurrency * 2**streak.times_shunned

    def _is_shunned(self, streak: _Streak) -> bool:
        return streak.shunned_until > self._successes
