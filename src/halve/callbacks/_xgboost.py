"""A callback can't set XGBoost's round or its random state, so a stopped trial is replayed."""

from typing import Any

from xgboost.callback import TrainingCallback

from ._training import Callback, Training


class XGBoost(Callback, TrainingCallback):
    """For ``xgb.train``, ``xgb.cv`` and the scikit-learn wrappers. A step is a boosting round.

    The finished model is saved as ``model.ubj``, or from ``cv`` as ``fold-0.ubj`` and so on.

    Args:
        metric: such as ``"auc"`` for the last validation set's, or ``"validation_0-auc"``.
    """

    def before_training(self, model: Any) -> Any:
        Training.begin()
        return model

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        if training := Training.current():
            results = {
                (data, name): values[-1][0] if _is_cv(model) else values[-1]
                for data, metrics in evals_log.items()
                for name, values in metrics.items()
            }
            training.report_round(self.metric, results)
        return False

    def after_training(self, model: Any) -> Any:
        if (training := Training.current()) and (folder := training.model_dir()):
            if _is_cv(model):
                for index, fold in enumerate(model.cvfolds):
                    fold.bst.save_model(folder / f"fold-{index}.ubj")
            else:
                model.save_model(folder / "model.ubj")
        return model


def _is_cv(model: Any) -> bool:
    """Its results are then means and deviations."""
    return hasattr(model, "cvfolds")
