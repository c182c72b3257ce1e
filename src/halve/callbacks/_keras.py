"""A callback can't reach Keras's shuffling or early stopping, so a stopped trial is replayed."""

from pathlib import Path
from typing import Any

import keras

from ._training import Callback, Training


class _Fit(Training):
    has_validated = False


class Keras(Callback, keras.callbacks.Callback):
    """For ``model.fit`` in Keras 3. A step is an epoch.

    The finished model is saved as ``model.keras``. Put this callback last, so that it sees what the others
    log, and the weights that they restore.

    Args:
        metric: a name in the epoch's logs, such as ``"val_loss"``.
    """

    def on_train_begin(self, logs: Any = None) -> None:
        _Fit.begin()

    def on_test_end(self, logs: Any = None) -> None:
        if fit := _Fit.current():
            fit.has_validated = True

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if fit := _Fit.current():
            fit.step += 1
            may_come_later = fit.has_reported or (self.metric.startswith("val_") and not fit.has_validated)
            if self.metric in logs or not may_come_later:
                fit.report(self.metric, logs)

    def on_train_end(self, logs: Any = None) -> None:
        if fit := _Fit.current():
            if logs and not fit.has_reported:
                fit.refuse_metric(self.metric, logs)
            if folder := fit.model_dir():
                _save(self.model, folder)


def _save(model: Any, folder: Path) -> None:
    try:
        model.save(folder / "model.keras")
    except NotImplementedError, TypeError:  # a layer with no `get_config`
        (folder / "model.keras").unlink(missing_ok=True)
        model.save_weights(folder / "model.weights.h5")
