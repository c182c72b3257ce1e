"""What makes a search stand in for its estimator: tags, metadata routing and the refitted model's methods."""

import copy
import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from sklearn import get_config
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.metrics import check_scoring
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._util.errors import DefinitionError
from .._util.signatures import signature_of


class Routed(NamedTuple):
    fit: dict[str, Any]
    score: dict[str, Any]
    split: dict[str, Any]


def _delegated(name: str) -> Any:
    def is_available(search: MetaEstimator) -> bool:
        search._check_refit(name)
        getattr(getattr(search, "best_estimator_", search.estimator), name)
        return True

    def method(self: MetaEstimator, X: Any) -> Any:
        check_is_fitted(self)
        return getattr(self.best_estimator_, name)(X)

    method.__name__ = name
    method.__doc__ = f"``{name}`` of the refitted best estimator."
    return available_if(is_available)(method)


class MetaEstimator(MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    estimator: Any
    scoring: Any
    cv: Any
    refit: bool | str | Callable[[dict[str, Any]], int]
    best_estimator_: Any
    scorer_: Any
    _metric: str

    predict = _delegated("predict")
    predict_proba = _delegated("predict_proba")
    predict_log_proba = _delegated("predict_log_proba")
    decision_function = _delegated("decision_function")
    score_samples = _delegated("score_samples")
    transform = _delegated("transform")
    inverse_transform = _delegated("inverse_transform")

    @property
    def classes_(self) -> Any:
        return self._refitted("classes_")

    @property
    def n_features_in_(self) -> Any:
        return self._refitted("n_features_in_")

    @property
    def feature_names_in_(self) -> Any:
        return self._refitted("feature_names_in_")

    def score(self, X: Any, y: Any = None, **params: Any) -> Any:
        """The metric that the search ranked by, for the refitted best estimator."""
        self._check_refit("score")
        check_is_fitted(self)
        is_listed = isinstance(self.scorer_, dict)
        if _is_routing():
            params = process_routing(self, "score", **params).scorer["score"]
            if is_listed:  # each metric has its own requests
                params = process_routing(self._scorer(), "score", **params)[self._metric]["score"]
        scorer = self.scorer_[self._metric] if is_listed else self.scorer_
        score = scorer(self.best_estimator_, X, y, **params)
        return score[self._metric] if isinstance(score, Mapping) else score

    def get_metadata_routing(self) -> Any:
        """Metadata of ``fit`` goes to the estimator, the scorer and the splitter that request it."""
        scoring = MethodMapping().add(caller="fit", callee="score").add(caller="score", callee="score")
        return (
            MetadataRouter(owner=type(self).__name__)
            .add(estimator=self.estimator, method_mapping=MethodMapping().add(caller="fit", callee="fit"))
            .add(scorer=self._scorer(), method_mapping=scoring)
            .add(splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inner = copy.deepcopy(get_tags(self.estimator))
        for name in ("estimator_type", "classifier_tags", "regressor_tags"):
            setattr(tags, name, getattr(inner, name))
        for name in ("pairwise", "sparse"):
            setattr(tags.input_tags, name, getattr(inner.input_tags, name))
        return tags

    def _scorer(self, *, raises: bool = True) -> Any:
        try:
            return check_scoring(self.estimator, self._ordered_scoring, raise_exc=raises)
        except (TypeError, ValueError) as error:
            raise DefinitionError(str(error)) from None

    def _scorers_by_name(self) -> dict[str, Any]:
        scoring = self._ordered_scoring
        named = scoring if isinstance(scoring, dict) else {name: name for name in scoring}
        return {name: check_scoring(self.estimator, metric) for name, metric in named.items()}

    @property
    def _ordered_scoring(self) -> Any:
        """A set's own order differs between processes, and would change the checkpoint's digest."""
        return sorted(self.scoring, key=str) if isinstance(self.scoring, set) else self.scoring

    def _route(self, scorer: Any, params: dict[str, Any]) -> Routed:
        if _is_routing():
            routed = process_routing(self, "fit", **params)
            return Routed(dict(routed.estimator.fit), dict(routed.scorer.score), dict(routed.splitter.split))
        split = {"groups": params.pop("groups", None)}
        weights = params.get("sample_weight")
        if weights is None:
            return Routed(params, {}, split)
        if _takes_weights(scorer):
            return Routed(params, {"sample_weight": weights}, split)
        warnings.warn(f"{scorer} takes no sample_weight, so the scores are unweighted", stacklevel=3)
        return Routed(params, {}, split)

    def _check_refit(self, name: str) -> None:
        if not self.refit:
            raise AttributeError(f"{name} needs refit=True; with refit=False, fit a model with best_params_")

    def _refitted(self, name: str) -> Any:
        self._check_refit(name)
        check_is_fitted(self)  # its error is an AttributeError too, as `hasattr` needs
        return getattr(self.best_estimator_, name)


def _is_routing() -> bool:
    return bool(get_config()["enable_metadata_routing"])


def _takes_weights(scorer: Any) -> bool:
    # scikit-learn's scorers all have the parameter, and only this method tells whether their metric does.
    if hasattr(scorer, "_accept_sample_weight"):
        return bool(scorer._accept_sample_weight())
    return "sample_weight" in signature_of(scorer).parameters
