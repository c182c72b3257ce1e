"""The failure policy: whether a failed call is its config's doing, and when failures end a sweep.

Evidence decides, and the class of an error is only a shortcut.

1. A call that fails is a *suspect*, and has up to three attempts. The second is made at once if the last
   call to end had succeeded. Any other waits for a *witness*: a call that starts after the failure, and
   succeeds. A third failure, after a witness, is the config's, if it is the same error as
   the one before. NaN and timeouts count at once.
2. A fault that is worth retrying is repeated with backoff. Only after `retry_for` is that one failure.
3. If everything waits for suspects, they are recorded as *provisional* failures, so that the sweep can go on
   to find a witness. If one then succeeds, all that followed from it is voided.
4. If the sweep can't go on, because the plan is at its end or too much has failed, it *probes*: it repeats
   a call that once succeeded, as a control. When the probes fail too, it aborts. It repeats the suspect
   instead if nothing has succeeded yet, or if there is little doubt that a bad config is the cause.
5. A success vouches only for evaluations like it. Failures above the highest budget that has succeeded are
   *unproven*, and so are promotions above the highest that a promotion has reached. They can abort a sweep,
   and run again when it is resumed.

Nothing here does I/O or reads a clock.
"""

import enum
import random
from collections import deque
from collections.abc import Collection, Container, Hashable, Iterable
from typing import NamedTuple

from attrs import define

from .._calls.faults import Fault, Remedy
from .._calls.objective import Call
from .._calls.reply import Ending, Reply
from .._calls.trial import Folders
from .._model.evaluation import Evaluation, Job, Report, SavedState
from .._model.limits import Limits
from .._space.space import Point
from .._util.tracebacks import error_kind

ATTEMPTS = 3
_MOST_MISTAKES = 3  # trials that come to no score at all, before any has succeeded

_FIRST_BACKOFF = 0.25
_LONGEST_BACKOFF = 30.0
_UNLUCKY = 20  # refusals of one call, while others get through, that a rate limit can no longer explain
_MOST_DECLINES = 20  # after that any worker will do, so that a sweep can't wait for ever
_PATIENCE = 4  # an outage is waited out for this many times as long as the run has lasted
_LAST_WAIT = 5.0  # seconds at most, before an attempt that can have no witness


@define(eq=False)
class PendingCall:
    """A call of the objective that has no result yet."""

    job: Job
    key: Hashable  # equal for calls that would give the same result
    size: int  # what its price goes by: the budget to be spent, or 1 for an example
    example: int = -1  # its position, in a sweep over examples
    is_control: bool = False
    is_dropped: bool = False  # its result is no longer needed
    # Set by each attempt.
    state: SavedState | None = None
    reached: int | None = None
    reports: tuple[Report, ...] = ()
    is_idle: bool = False  # none of the user's code ran, so it proves nothing
    # Set by the policy.
    number: int = 0  # of its latest attempt, among all of the run's
    attempts: int = 0
    failures: int = 0
    declines: int = 0
    retried_for: float = 0.0
    failure: Reply | None = None
    failed_at: int = 0  # the number of the first attempt that can be its witness
    is_witnessed: bool = False
    error_kind: tuple[str, str] | None = None
    has_stuck: bool = False  # it has failed in the same way before and after a witness

    @classmethod
    def control(cls, e: Evaluation, size: int, example: int = -1) -> PendingCall:
        """A repeat of one of a success's calls."""
        job = Job(e.slot, e.trial_id, e.bracket, e.round, e.budget, e.point, e.space, None)
        return cls(job, None, size, example, is_control=True)

    def request(self, folders: Folders | None = None) -> Call:
        is_decisive = self.is_witnessed and self.failures >= ATTEMPTS - 1 and self.declines < _MOST_DECLINES
        job = self.job
        return Call(
            job.point, job.budget if self.example < 0 else self.example, folders, is_decisive, job.trial_id
        )


class Verdict(enum.Enum):
    RESULT = enum.auto()  # the failure is the config's
    RETRY = enum.auto()  # a fault, to be repeated after a delay
    AGAIN = enum.auto()  # a suspect, to be repeated at once
    SUSPECT = enum.auto()  # one that waits for a witness
    ABORT = enum.auto()


class Judgement(NamedTuple):
    verdict: Verdict
    delay: float = 0.0
    problem: str = ""


class FailurePolicy:
    """Slots that ``failed_before`` don't count toward the limit, so that every resume gets further."""

    def __init__(
        self, limits: Limits, evaluations: Iterable[Evaluation], failed_before: Container[int]
    ) -> None:
        self._limit = limits.max_consecutive_failures
        self._retry_for = limits.retry_for
        self._failed_before = failed_before
        self._jitter = random.Random()
        self._begun = 0
        self._witness = -1  # the latest attempt to begin, of those that have succeeded
        self._last_succeeded = True
        self._stuck_since: float | None = None  # the first fault since a call last got through
        self._in_a_row: set[int] = set()  # slots
        self._mistakes = 0
        self._probes = 0  # since the last success
        self._carried: dict[Hashable, PendingCall] = {}  # suspects whose jobs were voided
        self._refused: set[Point] = set()  # a fault has outlasted `retry_for`, with no success since
        self._confirmed: set[tuple[Hashable, int]] = set()  # kinds of error, with their examples
        self.suspects: deque[PendingCall] = deque()  # in the order in which they failed
        self.unproven = Unproven(evaluations)
        self.last_failure: Reply | None = None
        self.is_over_limit = False

    def begin(self, call: PendingCall) -> None:
        call.number = self._begun
        call.attempts += 1
        self._begun += 1

    def succeeded(self, call: PendingCall) -> None:
        if call.number > self._witness:
            self._witness = call.number
        self._last_succeeded = True
        self._stuck_since = None
        self._probes = 0
        if self._refused:
            self._refused.discard(call.job.point)
        if self._in_a_row and not call.is_control:
            self._in_a_row.clear()
            self._mistakes = 0
            self._check_limit()

    def failed(self, call: PendingCall, reply: Reply, now: float, lasted: float) -> Judgement:
        """Judge an attempt that gave no score."""
        if reply.ending is Ending.DECLINED:
            call.attempts -= 1
            call.declines += 1
            return Judgement(Verdict.SUSPECT)
        fault = reply.fault
        last_succeeded = self._last_succeeded
        self._last_succeeded = False
        self.last_failure = call.failure = reply
        if fault is not None and fault.remedy is Remedy.ABORT:
            return Judgement(Verdict.ABORT, problem=f"the sweep stopped at trial {call.job.trial_id}")
        if fault is not None and fault.remedy is Remedy.RETRY and call.job.point not in self._refused:
            if (retry := self._backoff(call, fault, now, lasted)) is not None:
                return retry
            if fault.status == 401:  # the objective asked for the retries, but a key is no config's fault
                return Judgement(Verdict.ABORT, problem="retries were used up, and the key is still refused")
            # If its time ran out only because the sweep was stuck already, the call has had no fair try.
            counts = call.retried_for >= self._retry_for - 1e-6
            last_succeeded = False
        else:
            self._stuck_since = None
            counts = True
        return self._count(call, reply, counts, last_succeeded)

    def suspect(self, call: PendingCall) -> None:
        """Keep a call until it has a witness."""
        call.failed_at = self._begun
        call.is_witnessed = False
        self.suspects.append(call)

    def next_witnessed(self) -> PendingCall | None:
        while self.suspects and self.suspects[0].failed_at <= self._witness:
            call = self.suspects.popleft()
            if not call.is_dropped:
                call.is_witnessed = True
                return call
        return None

    def recorded(self, evaluation: Evaluation) -> None:
        if self.unproven.add(evaluation):
            self._check_limit()

    def voided(self, kept: Iterable[Evaluation], unfinished: Iterable[PendingCall]) -> None:
        """Forget the jobs under way. Those that come again keep the count of their failures."""
        self._carried.update((call.key, call) for call in (*self.suspects, *unfinished))
        self.suspects.clear()
        self.unproven = Unproven(kept)
        self._check_limit()

    def next_probe(self, has_control: bool, elapsed: float) -> tuple[PendingCall | None, float] | None:
        """The suspect to repeat, or None for a control, and the wait before it. None if no probe is left."""
        if not self.suspects:
            return None
        if is_outage := self.is_outage:
            elapsed = 0.0  # it has been waited out for `retry_for`, or no wait would mend it
        # Longer and longer waits, which add up to the patience.
        self._probes += 1
        delay = min(self._retry_for, _PATIENCE * elapsed) * 2 * self._probes / self._limit / (self._limit + 1)
        if has_control and not (self.is_over_limit or is_outage):
            for call in self.suspects:
                if call.has_stuck or (call.example >= 0 and self._is_familiar(call)):
                    self.suspects.remove(call)
                    self._probes = 0
                    call.is_witnessed = True
                    return call, 0.0
        if has_control and not self._look_like_bad_configs():
            return (None, delay) if self._probes <= (ATTEMPTS if is_outage else self._limit) else None
        untried = [call for call in self.suspects if call.failures < ATTEMPTS]
        if not untried or self._probes > ATTEMPTS:
            return None
        call = max(untried, key=lambda call: call.failures)
        self.suspects.remove(call)
        return call, max(delay, min(elapsed, _LAST_WAIT))

    @property
    def is_outage(self) -> bool:
        """Whether the last failure was a service's, and not the objective's own."""
        return self.last_failure is not None and self.last_failure.fault is not None

    def has_faulty_suspect(self) -> bool:
        return any(call.failure is not None and call.failure.fault is not None for call in self.suspects)

    def problem(self, max_budget: int) -> str | None:
        """Why a sweep that has nothing more to run is to be aborted, if it is."""
        if self.suspects and (fault := self.last_failure and self.last_failure.fault):
            if fault.remedy is Remedy.RETRY:
                return f"retries were used up (retry_for is {self._retry_for:g} s), and no call gets through"
            return "the service refused the last calls, and no other call gets through"
        if self._mistakes >= _MOST_MISTAKES:
            return f"{self._mistakes} trials came to no score, and none has succeeded"
        if len(self._in_a_row) >= self._limit:
            return f"{len(self._in_a_row)} evaluations in a row failed"
        if self.is_over_limit:
            return self.unproven.description()
        if self.unproven.highest < max_budget:
            return f"no evaluation succeeded at the top budget, {max_budget}"
        if self.suspects and not self._look_like_bad_configs():
            return "the last evaluations failed, and so does one that had succeeded"
        return self.unproven.description() if self.unproven.spoils(self._failed_before) else None

    def _count(self, call: PendingCall, reply: Reply, counts: bool, last_succeeded: bool) -> Judgement:
        if call.is_control:
            return Judgement(Verdict.RESULT)
        if (voided := self._carried.pop(call.key, None)) is not None:
            call.failures += voided.failures
            call.error_kind = voided.error_kind
            call.is_witnessed = last_succeeded
        if not call.failures and call.job.slot not in self._failed_before:
            self._in_a_row.add(call.job.slot)
            self._mistakes += reply.is_mistake and not self.unproven.highest
            self._check_limit()
        call.failures += counts
        if reply.ending is not Ending.FAILED:
            return Judgement(Verdict.RESULT)
        kind = error_kind(reply.outcome.error or "")
        has_recurred = call.error_kind in (None, kind) or call.failures >= 2 * ATTEMPTS
        call.has_stuck = has_recurred and call.is_witnessed
        call.error_kind = kind
        if call.has_stuck and call.failures >= ATTEMPTS:
            self._confirmed.add((kind, call.example))
            if call.example >= 0 and reply.fault is not None:
                self._refused.add(call.job.point)  # so its other examples don't each wait as long
            return Judgement(Verdict.RESULT)
        return Judgement(Verdict.AGAIN if call.failures == 1 and last_succeeded else Verdict.SUSPECT)

    def _backoff(self, call: PendingCall, fault: Fault, now: float, lasted: float) -> Judgement | None:
        """None once there is no time left."""
        if self._stuck_since is None:
            self._stuck_since = now
        elif call.attempts == 1:
            # A long call that was at work all the while shows that the sweep was not stuck.
            self._stuck_since = min(now, self._stuck_since + lasted)
        if call.attempts > 1:
            call.retried_for += lasted
        asked = fault.retry_after or 0.0
        if asked > self._retry_for:  # as for a quota that is used up for the day
            return Judgement(
                Verdict.ABORT,
                problem=f"retries were used up (retry_for is {self._retry_for:g} s): "
                f"trial {call.job.trial_id} was asked to wait {asked:g} s",
            )
        # Waiting for a turn at a service that is serving others is no sign of trouble.
        is_queueing = fault.status == 429 and call.attempts < _UNLUCKY
        left = self._retry_for - max(now - self._stuck_since, 0.0 if is_queueing else call.retried_for)
        if left < 1e-6:
            return None
        backoff = min(_LONGEST_BACKOFF, _FIRST_BACKOFF * 2 ** min(call.attempts - 1, 16))
        delay = max(asked, min(left, asked + backoff * self._jitter.uniform(0.5, 1)))
        call.retried_for += delay
        return Judgement(Verdict.RETRY, delay)

    def _is_familiar(self, call: PendingCall) -> bool:
        return (call.error_kind, call.example) in self._confirmed

    def _look_like_bad_configs(self) -> bool:
        """One new config, or two with a familiar error, are not worth a control. They stay provisional."""
        suspects = self.suspects
        if self.is_over_limit or self.is_outage or any(c.job.previous or c.example >= 0 for c in suspects):
            return False
        if any(call.job.slot in self._failed_before for call in suspects):
            return False  # it is time to settle them, and each run may have met an outage
        return len(suspects) == 1 or (len(suspects) == 2 and all(map(self._is_familiar, suspects)))

    def _check_limit(self) -> None:
        unproven = self.unproven.count(self._failed_before)
        self.is_over_limit = max(len(self._in_a_row), unproven) >= self._limit
        self.is_over_limit |= self._mistakes >= _MOST_MISTAKES


class Unproven:
    """The failures that no success of their kind vouches for, such as those of a bug in loading state."""

    def __init__(self, evaluations: Iterable[Evaluation]) -> None:
        self.highest = 0  # the highest budget that has succeeded
        self._highest_promoted = 0
        self.failures: list[Evaluation] = []
        for evaluation in evaluations:
            self.add(evaluation)

    def add(self, evaluation: Evaluation) -> bool:
        """Tells whether ``failures`` may have changed."""
        if not self._is_unproven(evaluation):
            return False
        if evaluation.score is None:
            self.failures.append(evaluation)
            return True
        self.highest = max(self.highest, evaluation.budget)
        if _is_promotion(evaluation):
            self._highest_promoted = evaluation.budget
        self.failures = list(filter(self._is_unproven, self.failures))
        return True

    def count(self, ignored: Container[int]) -> int:
        return len({(e.point, e.budget) for e in self.failures if e.slot not in ignored})

    def spoils(self, ignored: Container[int]) -> bool:
        """Whether a complete sweep has no winner to trust: every promotion failed, or all the highest did."""
        if not self._highest_promoted:
            return any(map(_is_promotion, self.failures))
        return self.count(ignored) >= ATTEMPTS

    def description(self) -> str:
        if all(evaluation.budget > self.highest for evaluation in self.failures):
            above = f" above budget {self.highest}" if self.highest else ""
            return f"all {len(self.failures)} evaluations{above} failed"
        above = f" above budget {self._highest_promoted}" if self._highest_promoted else ""
        return f"every promotion{above} failed"

    def _is_unproven(self, evaluation: Evaluation) -> bool:
        return evaluation.budget > (self._highest_promoted if _is_promotion(evaluation) else self.highest)


def _is_promotion(evaluation: Evaluation) -> bool:
    return evaluation.trial_id != evaluation.slot


def consequences(
    slots: Container[int], evaluations: Collection[Evaluation], started_later: Container[int], learns: bool
) -> list[int]:
    """``slots``, and those of every evaluation that may have followed from one of them.

    A result decides the later rounds of its bracket. It may also have shaped any trial proposed after it,
    except the first rounds of a sampler that doesn't learn.
    """
    found: list[int] = []
    first_voided: dict[int, int] = {}  # the round, by bracket
    for e in sorted(evaluations, key=lambda evaluation: evaluation.slot):
        is_later_proposal = e.slot in started_later and not _is_promotion(e) and (learns or e.round > 0)
        if e.slot in slots or is_later_proposal or e.round > first_voided.get(e.bracket, e.round):
            found.append(e.slot)
            first_voided.setdefault(e.bracket, e.round)
    return found
