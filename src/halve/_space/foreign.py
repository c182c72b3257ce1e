"""Other libraries' parameters and distributions. They are known by their classes, and nothing is imported.

A parameter is converted if one of halve's has the same values on the same scale. Any other is refused.
"""

import sys
from collections.abc import Callable
from typing import Any

from .._util.errors import DefinitionError, brief
from .configspace import entries_of
from .distributions import Distribution
from .parameters import Choice, Float, Int

Parameter = Float | Int | Choice | Distribution

SPELLING = "write Float(low, high) or Int(low, high), with log=True for a log scale, or a list of the values"
_MARKS = ("sample icdf", "sample low high", "sample lower upper", "sample categories", "pos_args named_args")


def tuner_of(value: Any) -> str | None:
    """The tuning library whose parameter this is, if any."""
    for base in type(value).__mro__:
        package = _package(base)
        if package in _TUNERS and base.__name__ == _TUNERS[package][0]:
            return package
    return None


def is_distribution(value: Any) -> bool:
    """Whether it is something to draw from, of any library."""
    names = {*dir(type(value)), *getattr(value, "__dict__", ())}
    return hasattr(value, "rvs") or any(names.issuperset(marks.split()) for marks in _MARKS)


def is_scipy_distribution(value: Any) -> bool:
    """One that has its arguments, as opposed to a family such as ``scipy.stats.norm``."""
    return _package(type(value)) == "scipy" and is_distribution(value) and not callable(value)


def converted(entry: Any) -> Parameter:
    """halve's spelling of a tuning library's parameter."""
    tuner = str(tuner_of(entry))
    parameter = _TUNERS[tuner][1](entry)
    if parameter is None:
        raise DefinitionError(f"halve has no exact match for {tuner}'s {brief(entry)}; {SPELLING}")
    return parameter


def _package(kind: type) -> str:
    return str(kind.__module__).partition(".")[0]


def _range(kind: Any, low: float, high: float, log: bool, step: float | None = None) -> Parameter:
    parameter: Parameter = Choice([low]) if low == high else kind(low, high, log=log, step=step)
    return parameter


def _from_optuna(entry: Any) -> Parameter | None:
    names = {base.__name__ for base in type(entry).__mro__}
    if "CategoricalDistribution" in names:
        return Choice(entry.choices)
    for name, kind in (("FloatDistribution", Float), ("IntDistribution", Int)):
        if name in names:
            return _range(kind, entry.low, entry.high, entry.log, entry.step)
    return None


def _from_tune(entry: Any) -> Parameter | None:
    """Ray Tune's domains, and FLAML's copy of them."""
    domain = type(entry).__name__
    if domain == "Categorical":
        return Choice(entry.categories)
    if domain not in ("Float", "Integer"):
        return None
    sampler = entry.get_sampler()
    q = sampler.q if type(sampler).__name__ == "Quantized" else None
    log = {"_Uniform": False, "_LogUniform": True}.get(type(sampler.sampler if q else sampler).__name__)
    if log is None:
        return None
    if domain == "Float":
        return _range(Float, entry.lower, entry.upper, log, q)  # both ends have to be multiples of q
    if q is None:
        return _range(Int, entry.lower, entry.upper - 1, log)  # its upper end is left out
    if q == 1:  # some releases leave its upper end out, and some don't
        return None
    return _range(Int, -(-entry.lower // q) * q, entry.upper // q * q, log, q)


def _from_skopt(entry: Any) -> Parameter | None:
    dimension = type(entry).__name__
    if dimension == "Categorical" and entry.prior is None:
        return Choice(entry.categories)
    if dimension in ("Real", "Integer") and entry.prior in ("uniform", "log-uniform"):
        return _range(Float if dimension == "Real" else Int, entry.low, entry.high, entry.prior != "uniform")
    return None


def _from_configspace(entry: Any) -> Parameter | None:
    space = sys.modules["ConfigSpace"].ConfigurationSpace()
    space.add(entry)
    parameter: Parameter = entries_of(space, (), 1)[entry.name]
    return parameter


def _from_hyperopt(entry: Any) -> Parameter:
    raise DefinitionError(
        f"hyperopt's expressions are not read; {SPELLING}. "
        "hp.loguniform(label, a, b) is Float(exp(a), exp(b), log=True)"
    )


# By package: the base class of its parameters, and their converter.
_TUNERS: dict[str, tuple[str, Callable[[Any], Parameter | None]]] = {
    "optuna": ("BaseDistribution", _from_optuna),
    "ray": ("Domain", _from_tune),
    "flaml": ("Domain", _from_tune),
    "skopt": ("Dimension", _from_skopt),
    "ConfigSpace": ("Hyperparameter", _from_configspace),
    "hyperopt": ("Apply", _from_hyperopt),
    # These have bounds and mutation steps, but no distribution to match.
    "nevergrad": ("Parameter", lambda entry: None),
}
