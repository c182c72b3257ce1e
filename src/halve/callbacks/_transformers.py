"""A callback can ask the ``Trainer`` for a checkpoint, but only an argument of ``train`` makes it load one.

So a stopped trial is replayed, unless the objective has read ``trial.load_dir``. Then its stop is held back
until the trainer has saved.
"""

import shutil
from pathlib import Path
from typing import Any

import torch
from transformers import TrainerCallback

from .._calls.trial import current_trial
from .._util.errors import Eliminated
from ._random_state import RandomState, covers, has_own_stream
from ._training import Callback, Training

# They differ from run to run.
_TIMINGS = ("_runtime", "_per_second", "_model_preparation_time", "_jit_compilation_time")


class _Train(Training):
    is_over = False
    saves = False  # when it is stopped
    done_at = 0  # the optimizer step up to which evaluations are reported
    stop: Eliminated | None = None
    random_state: RandomState | None = None  # at the last report
    output_dir: str | None = None  # the user's, while the trainer saves to the trial's folder

    def __init__(self, earlier: Training | None) -> None:
        super().__init__(earlier)
        self.logged: dict[str, Any] = {}  # each evaluation set adds its own


class Transformers(Callback, TrainerCallback):
    """For a Hugging Face ``Trainer``. A step is an evaluation during training.

    With ``trainer.train(resume_from_checkpoint=trial.load_dir)``, a trial that was stopped goes on from a
    checkpoint, wherever that gives the same scores. The finished model is saved with ``save_pretrained``.

    Args:
        metric: such as ``"eval_loss"``. The ``eval_`` may be left out.
    """

    @property
    def _name(self) -> str:
        return self.metric if self.metric.startswith("eval_") else f"eval_{self.metric}"

    def on_train_begin(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        if (train := _Train.begin()) is None:
            return
        if args.eval_strategy == "no":
            train.refuse(f'to report {self._name!r}, set eval_strategy="epoch" or "steps" in the arguments')
        trial = current_trial()
        train.done_at = state.global_step
        if train.is_first and train.has_folders and trial._link.resumes:
            train.count_from(trial.previous_budget if state.global_step else 0)
            train.saves = _is_checkpoint_complete(args, state, parts["train_dataloader"])

    def on_evaluate(self, args: Any, state: Any, control: Any, metrics: Any, **parts: Any) -> None:
        train = _Train.current()
        if train is None or train.is_over or state.global_step == train.done_at:
            return
        for name, value in metrics.items():
            if name == self._name or not name.endswith(_TIMINGS):
                train.logged[name] = value
        if self._name in train.logged:
            logged = train.logged
            train.logged = {}
            train.done_at = state.global_step
            train.step += 1
            if state.is_world_process_zero:
                self._report(train, logged, args, state, control)

    def on_save(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        if (train := _Train.current()) and train.stop:
            checkpoint = Path(args.output_dir, f"checkpoint-{state.global_step}")
            if not control.should_training_stop and train.random_state == RandomState.now():
                for path in list(checkpoint.iterdir()):
                    path.replace(checkpoint.parent / path.name)
            shutil.rmtree(checkpoint)
            self._settle(args)

    def on_epoch_begin(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        self._settle(args)

    def on_step_begin(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        self._settle(args)

    def on_train_end(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        self._settle(args)
        if train := _Train.current():
            train.is_over = True
            is_sharded = args.fsdp or args.deepspeed  # then only the trainer can gather the weights
            if state.is_world_process_zero and not is_sharded and (folder := train.model_dir()):
                _save_model(parts["model"], parts.get("processing_class"), folder)

    def _report(self, train: _Train, logged: Any, args: Any, state: Any, control: Any) -> None:
        # Within an epoch, the loader has fetched ahead, and may have drawn random numbers for that.
        saves = train.saves and float(state.epoch).is_integer() and not control.should_training_stop
        train.random_state = RandomState.now() if saves else None
        try:
            train.report(self._name, logged)
        except Eliminated as stop:
            # While it is paused, other trials may take over the streams, which the trainer is about to save.
            if not saves or train.random_state != RandomState.now():
                raise
            train.stop = stop.with_traceback(None)
            train.output_dir = args.output_dir
            args.output_dir = str(current_trial().save_dir)
            control.should_save = True

    def _settle(self, args: Any) -> None:
        """Raise whatever had to wait until an evaluation was over."""
        if (train := _Train.current()) is None:
            return
        if stop := train.stop:
            train.stop = None
            args.output_dir = train.output_dir
            raise stop
        if train.logged and not train.has_reported:
            train.refuse_metric(self._name, train.logged)
        train.logged.clear()


def _is_checkpoint_complete(args: Any, state: Any, loader: Any) -> bool:
    """Whether it holds all that later epochs depend on."""
    has_stateful_callbacks = set(state.stateful_callbacks) - {"TrainerControl"}
    return (
        args.world_size == 1
        and covers(args.device)
        and not isinstance(loader.dataset, torch.utils.data.IterableDataset)
        and not has_own_stream([loader.dataset, loader.collate_fn])
        and not args.dataloader_persistent_workers
        and not args.save_only_model
        and not args.push_to_hub
        and not args.load_best_model_at_end  # that model is in a folder that may not last
        and (args.restore_callback_states_from_checkpoint or not has_stateful_callbacks)
    )


def _save_model(model: Any, processor: Any, folder: Path) -> None:
    if hasattr(model, "save_pretrained"):
        model.save_pretrained(folder)
    else:
        torch.save(model.state_dict(), folder / "model.pt")
    if processor is not None:
        processor.save_pretrained(folder)
