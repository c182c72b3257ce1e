"""Hyperband and successive halving as scikit-learn estimators."""

try:
    import sklearn  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError("halve.sklearn needs scikit-learn: pip install 'halve[sklearn]'") from error

from ._estimators import HyperbandSearchCV, SuccessiveHalvingSearchCV

__all__ = ["HyperbandSearchCV", "SuccessiveHalvingSearchCV"]
