"""Saves a Lightning trainer as an epoch begins, and takes another to exactly that point.

A checkpoint alone would not. It lacks the random streams, the logged metrics and the modules' plain
attributes, and a loop that restarts from one keeps its first shuffle and skips a step of a plateau scheduler.
"""

import sys
from pathlib import Path
from typing import Any

import torch
from torch.utils import data

from ._random_state import RandomState, covers, has_own_stream

CHECKPOINT = "model.ckpt"
_REST = "resume.pt"
_OLDEST_VERSION = 2, 6  # the loops' flags differ before it
_PLAIN_SAMPLERS = (
    data.RandomSampler,
    data.SequentialSampler,
    data.SubsetRandomSampler,
    data.WeightedRandomSampler,
)
# They load their state in hooks that are over by the first epoch.
_EARLY_LOADERS = ("BaseFinetuning", "ModelPruning", "StochasticWeightAveraging", "WeightAveraging")


def is_complete(trainer: Any) -> bool:
    """Whether ``save`` would get all that later epochs depend on."""
    package = _package(trainer)
    module = trainer.lightning_module
    loaders = _loaders(trainer)
    return (
        tuple(map(int, package.__version__.split(".")[:2])) >= _OLDEST_VERSION
        and isinstance(trainer.strategy, package.strategies.SingleDeviceStrategy)
        and covers(trainer.strategy.root_device)
        and not trainer.reload_dataloaders_every_n_epochs
        and not (trainer.datamodule and trainer.datamodule.state_dict())
        and all(map(_is_plain, loaders))
        and not has_own_stream([*loaders, *module.modules()], ignored=[trainer, *_generators(trainer)])
        and not any(_is_lost(callback, package.callbacks) for callback in trainer.callbacks)
        and (module.automatic_optimization or all(weight.grad is None for weight in module.parameters()))
    )


def layout(trainer: Any) -> object:
    """A state loads only into a trainer with the same layout."""
    shapes = {name: weight.shape for name, weight in trainer.lightning_module.named_parameters()}
    groups = [len(group["params"]) for optimizer in trainer.optimizers for group in optimizer.param_groups]
    return shapes, groups


def save(trainer: Any, random_state: RandomState, folder: Path) -> None:
    checkpoint = trainer._checkpoint_connector.dump_checkpoint(weights_only=False)
    for callback in trainer.checkpoint_callbacks:  # its state is paths in this call's log folder
        checkpoint["callbacks"].pop(callback.state_key, None)
    trainer.strategy.save_checkpoint(checkpoint, folder / CHECKPOINT)
    module = trainer.lightning_module
    rest = {
        "random": random_state,
        "generators": [generator.get_state() for generator in _generators(trainer)],
        "metrics": dict(trainer.callback_metrics),
        "attributes": {name: _attributes(part) for name, part in module.named_modules()},
        "trainable": [weight.requires_grad for weight in module.parameters()],
    }
    torch.save(rest, folder / _REST)


def load(trainer: Any, folder: Path) -> bool:
    """False if the folder holds no such state, as after a round that ran to its end."""
    if not (folder / _REST).exists():
        return False
    trainer._checkpoint_connector.restore(folder / CHECKPOINT, weights_only=False)
    epochs = trainer.fit_loop
    for loop in (epochs, epochs.epoch_loop, epochs.epoch_loop.val_loop):
        loop.on_iteration_done()  # it is then no restart, but an epoch like any other
    trainer.validating = True
    epochs.epoch_loop.val_loop.setup_data()  # else its loaders may be made only when they are first needed
    trainer.training = True
    rest = torch.load(folder / _REST, weights_only=False)
    module = trainer.lightning_module
    for name, part in module.named_modules():
        for attribute, value in rest["attributes"].get(name, {}).items():
            setattr(part, attribute, value)
    for weight, is_trainable in zip(module.parameters(), rest["trainable"], strict=True):
        weight.requires_grad_(is_trainable)
    trainer.callback_metrics.update(rest["metrics"])
    for generator, saved in zip(_generators(trainer), rest["generators"], strict=True):
        generator.set_state(saved)
    rest["random"].restore()
    return True


def _package(trainer: Any) -> Any:
    return sys.modules[type(trainer.fit_loop).__module__.partition(".loops")[0]]


def _loaders(trainer: Any) -> list[Any]:
    validation = trainer.fit_loop.epoch_loop.val_loop
    combined = (trainer.fit_loop._combined_loader, validation._combined_loader)
    return [loader for loaders in combined if loaders is not None for loader in loaders.flattened]


def _is_plain(loader: Any) -> bool:
    """Whether it keeps nothing from one epoch to the next but its generator."""
    return (
        type(loader) is data.DataLoader
        and not loader.persistent_workers
        and type(loader.sampler) in _PLAIN_SAMPLERS
        and type(loader.batch_sampler) in (data.BatchSampler, type(None))
        and getattr(loader.batch_sampler, "sampler", loader.sampler) is loader.sampler
    )


def _is_lost(callback: Any, callbacks: Any) -> bool:
    if isinstance(callback, callbacks.ModelCheckpoint):
        return callback.monitor is not None  # its best model is in a file that may not last
    return isinstance(callback, tuple(getattr(callbacks, name) for name in _EARLY_LOADERS))


def _generators(trainer: Any) -> list[Any]:
    owners = [owner for loader in _loaders(trainer) for owner in (loader, loader.sampler)]
    return [owner.generator for owner in owners if getattr(owner, "generator", None) is not None]


def _attributes(module: Any) -> dict[str, Any]:
    """Such as a counter, the training mode, or the state of a metric that is never reset."""
    buffers = {name: module._buffers.get(name) for name in module._non_persistent_buffers_set}
    attributes = vars(module) | buffers
    return {
        name: value for name, value in attributes.items() if isinstance(value, int | float | torch.Tensor)
    }
