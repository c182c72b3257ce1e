"""Which models give, when continued with ``warm_start``, exactly what a fresh fit would."""

import numbers
from collections.abc import Callable, Mapping
from typing import Any

from sklearn import ensemble
from sklearn.pipeline import Pipeline

_Condition = Callable[[Mapping[str, Any]], bool]


def _forest(params: Mapping[str, Any]) -> bool:
    # scikit-learn warns of the "balanced" presets under warm_start.
    return not isinstance(params.get("class_weight"), str)


def _boosting(params: Mapping[str, Any]) -> bool:
    return params["n_iter_no_change"] is None and params["init"] is None


def _histogram_boosting(params: Mapping[str, Any]) -> bool:
    return params["early_stopping"] is False


# Exact classes only: a subclass may do anything with its size. So may other estimators with `warm_start`,
# for which it mostly means "start from the last solution", and changes the result.
_ENSEMBLES: dict[type, tuple[str, _Condition]] = {
    ensemble.RandomForestClassifier: ("n_estimators", _forest),
    ensemble.RandomForestRegressor: ("n_estimators", _forest),
    ensemble.ExtraTreesClassifier: ("n_estimators", _forest),
    ensemble.ExtraTreesRegressor: ("n_estimators", _forest),
    ensemble.GradientBoostingClassifier: ("n_estimators", _boosting),
    ensemble.GradientBoostingRegressor: ("n_estimators", _boosting),
    ensemble.HistGradientBoostingClassifier: ("max_iter", _histogram_boosting),
    ensemble.HistGradientBoostingRegressor: ("max_iter", _histogram_boosting),
}


def warm_start_switch(model: Any, resource: str) -> str | None:
    """The name of the ``warm_start`` parameter that is safe to set while ``resource`` grows, if any."""
    if type(model) is Pipeline:
        (*earlier, (last, final)), (step, _, rest) = model.steps, resource.partition("__")
        if step != last or not all(_repeats(transformer) for _, transformer in earlier):
            return None
        switch = warm_start_switch(final, rest)
        return switch and f"{step}__{switch}"
    size, condition = _ENSEMBLES.get(type(model), (None, _forest))
    if resource != size:
        return None
    params = model.get_params(deep=False)
    # A generator object would be further along at the second call than in a fresh fit.
    is_seed = isinstance(params["random_state"], numbers.Integral | None)
    return "warm_start" if is_seed and condition(params) else None


def _repeats(value: Any) -> bool:
    """Whether a step, which is fitted again on each call, is sure to give the same features."""
    if isinstance(value, list | tuple):
        return all(map(_repeats, value))
    if isinstance(value, type) or not hasattr(value, "get_params"):
        return isinstance(value, type | str | numbers.Number | None)
    params = value.get_params(deep=False)
    return (
        type(value).__module__.startswith("sklearn.")
        and isinstance(params.get("random_state", 0), numbers.Integral)
        and not params.get("warm_start")
        and all(map(_repeats, params.values()))
    )
