"""Axes for scores and metrics, on which diverged trials don't flatten the rest."""

from collections.abc import Sequence

import numpy as np

from ._frame import Array, Frame
from ._style import Spec, label, log_axis, titled

_FEWEST = 8
_SOUND = 0.2  # the share of the values, from the best, that is always taken to be sound
_JUMP = 8
_JUMP_AFTER_MOST = 2.3
_REACH = 30


def score_axis(frame: Frame, rows: Array, worst: float | None = None, drawn: Array | None = None) -> Spec:
    """``worst`` is a loss past which nothing need be seen. Charts on one scale give their ``drawn`` rows."""
    goal = frame.result.goal
    leader = frame.score[frame.best_first[:1]].tolist()
    shown = frame.score[rows if drawn is None else drawn]
    # A round that is behind the next as a whole has not diverged.
    rounds = [frame.loss[rows[frame.budget[rows] == budget]] for budget in frame.budgets]
    sound = max((own.min() for own in rounds if len(own) >= _FEWEST / 2), default=-np.inf)
    return value_axis(frame, goal.score_name, frame.score[rows], leader, worst, shown, sound)


def value_axis(
    frame: Frame,
    name: str,
    values: Array,
    kept: Sequence[float],
    worst: float | None = None,
    drawn: Array | None = None,
    sound: float = -np.inf,
) -> Spec:
    """The scale is logarithmic or cut short if need be, but always takes in the values that are ``kept``."""
    sign = -1 if frame.is_maximized(name) else 1
    losses = np.sort(sign * values)
    losses = losses[: _before_jump(losses, sound)]
    wanted = sign * np.array(kept)
    best = np.append(wanted, losses[0]).min()
    is_log = sign > 0 and best > 0 and np.exp(_typical(np.log(losses))) > 100 * best
    end = _last_seen(np.log(losses) if is_log else losses)
    if not is_log and worst is not None and worst > losses[0]:
        end = min(end, int(np.searchsorted(losses, worst, "right")) - 1)
    last = np.append(wanted, losses[end]).max()
    if last == best:
        return titled(label(name, 40))
    if is_log:
        axis = log_axis(best, last, padding=0.08)
    else:
        ends = np.array([best, last]) + np.array([-0.08, 0.08]) * (last - best)
        axis = {"range": np.sort(sign * ends).tolist()}
        last = ends[1]
    hidden = int((sign * (values if drawn is None else drawn) > last).sum())
    return titled(label(name, 40) + f" ({hidden:,} off the scale)" * bool(hidden)) | axis


def _before_jump(losses: Array, sound: float) -> int:
    """How many of the sorted losses come before a gap past ``sound`` that is far wider than their spread."""
    distances = losses - losses[0]
    n_distinct = np.cumsum(np.diff(losses, prepend=-np.inf) > 0)
    # Less is needed once most are behind, as for trials that stayed at the accuracy of a guess.
    is_most = (np.arange(len(losses)) >= len(losses) / 2) & (n_distinct >= 12)
    bars = np.where(is_most, _JUMP_AFTER_MOST, _JUMP) * distances
    is_jump = (distances[1:] > bars[:-1]) & (n_distinct[:-1] >= 4) & (losses[:-1] >= sound)
    if losses[0] > 0:  # such gaps are usual among values that span decades
        is_jump &= losses[:-1] < 100 * losses[0]
    is_jump[: max(int(_SOUND * len(losses)) - 1, 0)] = False
    return int(is_jump.argmax()) + 1 if is_jump.any() else len(losses)


def _typical(losses: Array) -> float:
    """The worst of the bulk: at most 85% of the sorted losses, and fewer if they run away from the best."""
    distances = losses - losses[0]
    sound = distances[int(_SOUND * len(losses))]
    bulk = distances[: int(0.85 * (len(losses) - 1)) + 1]
    return float(losses[0] + bulk[bulk <= _REACH * sound if sound else slice(None)][-1])


def _last_seen(losses: Array) -> int:
    """The position of the worst of the sorted losses that the scale has room for."""
    spread = _typical(losses) - losses[0]
    if len(losses) < _FEWEST or not 0 < 8 * spread < losses[-1] - losses[0]:
        return len(losses) - 1
    return int(np.searchsorted(losses, losses[0] + 3 * spread, "right")) - 1
