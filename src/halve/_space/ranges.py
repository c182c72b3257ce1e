"""From a written range or distribution to its node."""

import math
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from .._util.errors import DefinitionError, brief, finite_number, positive_number, whole_number
from .._util.literals import unwrapped
from .distributions import Distribution
from .nodes import STEP_SLACK, Categorical, Distributed, Node, Normal, Numeric, decimal
from .options import not_text, number_in
from .parameters import Float, Int

_LARGEST_INT = 2**53  # beyond it, floats skip whole numbers
_MOST_STEPS = 10**14  # from zero; further out, floats can't be relied on to tell them apart


def flag(name: str, value: Any) -> bool:
    if not isinstance(unwrapped(value), bool):
        raise DefinitionError(f"{name} must be True or False, not {brief(value)}")
    return bool(value)


def numeric(parameter: Float | Int, place: dict[str, Any]) -> Numeric:
    integer = isinstance(parameter, Int)
    log = flag("log", parameter.log)
    low = _number("low", parameter.low, integer)
    high = _number("high", parameter.high, integer)
    if not low < high:
        raise DefinitionError(f"low ({low}) must be below high ({high})")
    if log and low <= 0:
        raise DefinitionError(f"a log scale needs low above 0, not {low}")
    if not 0 < (math.log(high) - math.log(low) if log else high - low) < math.inf:
        raise DefinitionError(f"the range {low} to {high} is too wide or too narrow for floats")
    prior = None if parameter.prior is None else _prior(parameter.prior, low, high)
    step = None if parameter.step is None else _number("step", parameter.step, integer)
    if integer and step == 1:
        step = None
    if step is not None:
        high = _last_step(low, high, step)
    return Numeric(**place, low=low, high=high, log=log, integer=integer, prior=prior, step=step)


def distributed(given: Distribution, place: dict[str, Any]) -> Node:
    """A constant, if rounding leaves only one value."""
    distribution = given.checked()
    low, high = distribution.bounds
    q = distribution.q
    if q is not None:
        # A multiple that only a draw of the very bound would round to is never drawn.
        first = math.floor(decimal(low) / decimal(q) + Fraction(1, 2))
        last = math.ceil(decimal(high) / decimal(q) - Fraction(1, 2))
        if max(abs(distribution.quantile(share)) for share in (1e-6, 1 - 1e-6)) > q * _MOST_STEPS:
            raise DefinitionError(f"q ({q}) is too small for floats of this size")
        low, high = (type(q)(min(max(i, -_MOST_STEPS), _MOST_STEPS) * decimal(q)) for i in (first, last))
        if low == high:
            return Categorical(**place, values=(low,))
    log = distribution.log and low > 0
    return Distributed(
        **place, low=low, high=high, log=log, integer=type(q) is int, step=q, distribution=distribution
    )


def _number(name: str, value: Any, integer: bool) -> float:
    if number_in(value) is not None:
        raise DefinitionError(f"{name} must be a finite number, but {not_text(value)}")
    number = finite_number(name, value)
    if not integer:
        return number
    return whole_number(name, int(value) if number.is_integer() else value, -_LARGEST_INT, _LARGEST_INT)


def _last_step(low: float, high: float, step: float) -> float:
    positive_number("step", step)
    if type(step) is float and max(-low, high) > step * _MOST_STEPS:
        raise DefinitionError(f"step ({step}) is too small for floats of this size")
    steps = (decimal(high) - decimal(low)) / decimal(step)
    if type(step) is float and steps > 0.5 and abs(steps - round(steps)) <= STEP_SLACK:
        return high
    if steps < 1:
        raise DefinitionError(f"step ({step}) is longer than the range {low} to {high}")
    return type(step)(decimal(low) + math.floor(steps) * decimal(step))


def _prior(given: Any, low: float, high: float) -> tuple[float, ...] | Normal:
    prior: tuple[float, ...] | Normal
    if isinstance(given, Mapping) and set(given) == {"mean", "std"}:
        std = positive_number("the prior's std", finite_number("the prior's std", given["std"]))
        prior = Normal(finite_number("the prior's mean", given["mean"]), std)
    elif isinstance(given, list | tuple) and given:
        prior = tuple(finite_number("a prior value", value) for value in given)
    else:
        raise DefinitionError(
            f"prior must be a list of values or {{'mean': m, 'std': s}}, not {brief(given)}"
        )
    for value in (prior.mean,) if isinstance(prior, Normal) else prior:
        if not low <= value <= high:
            raise DefinitionError(f"the prior {value} is outside {low} to {high}")
    return prior
