"""A callback can't set LightGBM's round or its random state, so a stopped trial is replayed."""

from functools import partial
from typing import Any

from .._calls.trial import current_trial
from ._training import Callback, Training


class LightGBM(Callback):
    """For ``lgb.train``, ``lgb.cv`` and the scikit-learn wrappers' ``fit``. A step is a boosting round.

    The finished model is saved as ``model.txt``, or from ``cv`` as ``model.json``.

    Args:
        metric: such as ``"auc"`` for the last validation set's, or ``"valid_0-auc"``.
    """

    def __init__(self, metric: str) -> None:
        super().__init__(metric)
        self.order = 25  # before early stopping, which ends the round with an exception

    def __call__(self, env: Any) -> None:
        is_first_round = env.iteration == env.begin_iteration
        if (training := Training.begin() if is_first_round else Training.current()) is None:
            return
        if is_first_round and training.has_folders:
            # No callback is told that training has ended, or which round was best.
            current_trial()._link.at_end(partial(_save, training, env.model))
        results = {(data, name): value for data, name, value, *_ in env.evaluation_result_list}
        training.report_round(self.metric, results)


def _save(training: Training, model: Any) -> None:
    if folder := training.model_dir():
        path = folder / ("model.json" if hasattr(model, "boosters") else "model.txt")
        if not path.exists():  # the objective may have saved its own since
            model.save_model(path)
