"""An epoch is reported as the next begins, or as training ends.

Only then has everything been logged, and have early stopping and the schedulers acted on it.
"""

import contextlib
from importlib import import_module
from typing import Any

from .._calls.trial import current_trial
from .._util.errors import Eliminated
from . import _lightning_state as state
from ._random_state import RandomState
from ._training import Callback, Training


def _callback_classes() -> list[type]:
    """Lightning comes as two packages, and a trainer takes only its own package's callbacks."""
    classes = []
    for package in ("lightning.pytorch", "pytorch_lightning"):
        with contextlib.suppress(ModuleNotFoundError):
            classes.append(import_module(package).Callback)
    if not classes:
        raise ModuleNotFoundError("No module named 'lightning'")
    return classes


_LightningCallback: Any = type("_LightningCallback", tuple(_callback_classes()), {})


class _Fit(Training):
    has_begun = False
    has_validated = False  # since the last report
    layout: object = None  # of the model as it began, if this training is to save its state when stopped


class Lightning(Callback, _LightningCallback):
    """For a ``Trainer`` of ``lightning.pytorch`` or ``pytorch_lightning``.

    A step is an epoch, or a validation if ``val_check_interval`` is a number of batches. A trial that was
    stopped goes on from a checkpoint, wherever that gives the same scores. The finished model is saved as
    ``model.ckpt``.

    Args:
        metric: a name given to ``self.log``, such as ``"val_loss"``.
    """

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        if fit := _Fit.begin():
            if trainer.world_size > 1 and not current_trial()._link.is_script:
                fit.refuse("training in several processes must be a script, tuned with halve.Command")
            # So that no other hook has begun an epoch when the state is saved or loaded.
            trainer.callbacks = [self, *(other for other in trainer.callbacks if other is not self)]

    def on_train_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        if (fit := _Fit.current()) is None:
            return
        if not fit.has_begun:
            fit.has_begun = True
            _go_on(fit, trainer)
        elif _is_epoch_due(fit, trainer):
            random_state = RandomState.now()  # while it is paused, other trials may take over the streams
            try:
                self._report(fit, trainer)
            except Eliminated:
                if fit.layout == state.layout(trainer) and state.is_complete(trainer):
                    state.save(trainer, random_state, current_trial().save_dir)
                raise

    def on_validation_end(self, trainer: Any, pl_module: Any) -> None:
        if trainer.state.fn == "fit" and not trainer.sanity_checking and (fit := _Fit.current()):
            fit.has_validated = True
            if _goes_by_batches(trainer):
                fit.step += 1
                self._report(fit, trainer)

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        if (fit := _Fit.current()) and not _goes_by_batches(trainer):
            fit.has_begun = True  # the first epoch from a checkpoint may have had no start
            fit.step += 1

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        if (fit := _Fit.current()) and _is_epoch_due(fit, trainer):
            self._report(fit, trainer)

    def on_fit_end(self, trainer: Any, pl_module: Any) -> None:
        if (fit := _Fit.current()) and fit.has_folders:  # every rank must take part
            trainer.save_checkpoint(current_trial().save_dir / state.CHECKPOINT, weights_only=True)

    def _report(self, fit: _Fit, trainer: Any) -> None:
        fit.has_validated = False
        logged = trainer.callback_metrics  # on every rank, as reading them may reduce across the ranks
        if trainer.is_global_zero:
            fit.report(self.metric, logged)


def _go_on(fit: _Fit, trainer: Any) -> None:
    """From the trial's saved state, unless the objective sees to that itself."""
    trial = current_trial()
    is_ours = fit.is_first and fit.has_folders and not trial._link.resumes and trainer.ckpt_path is None
    if is_ours and not _goes_by_batches(trainer) and state.is_complete(trainer):
        fit.layout = state.layout(trainer)
        is_resumed = trial.load_dir is not None and state.load(trainer, trial.load_dir)
        fit.count_from(trial.previous_budget if is_resumed else 0)


def _goes_by_batches(trainer: Any) -> bool:
    interval = getattr(trainer, "val_check_interval", None)  # it is unset if validation goes by the clock
    return isinstance(interval, int) and trainer.enable_validation


def _is_epoch_due(fit: _Fit, trainer: Any) -> bool:
    """After an epoch with no validation, the logged metrics are an earlier epoch's."""
    return fit.has_validated or (fit.has_begun and not trainer.enable_validation)
