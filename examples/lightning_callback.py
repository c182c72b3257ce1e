"""Tune a Lightning model with one added callback. A promoted trial goes on where it left off.

    python examples/lightning_callback.py                # on the CPU
    python examples/lightning_callback.py --gpus 0 1     # a worker on each GPU

Interrupt it and run it again: it resumes.
"""

import argparse
import logging

import lightning as L
import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import halve
from halve.executors import Processes

SPACE = {
    "lr": halve.Float(1e-4, 1e-1, log=True),
    "dropout": halve.Float(0, 0.5),
    "width": halve.Int(16, 128, log=True),
}


class Classifier(L.LightningModule):
    def __init__(self, lr, dropout, width):
        super().__init__()
        self.save_hyperparameters()
        self.net = nn.Sequential(nn.Linear(64, width), nn.ReLU(), nn.Dropout(dropout), nn.Linear(width, 10))

    def training_step(self, batch):
        images, labels = batch
        return nn.functional.cross_entropy(self.net(images), labels)

    def validation_step(self, batch):
        images, labels = batch
        logits = self.net(images)
        self.log("val_loss", nn.functional.cross_entropy(logits, labels))
        self.log("val_accuracy", (logits.argmax(dim=1) == labels).float().mean())

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), self.hparams.lr)


def loaders():
    images, labels = load_digits(return_X_y=True)
    images, labels = torch.tensor(images / 16).float(), torch.tensor(labels)
    training = DataLoader(TensorDataset(images[:1400], labels[:1400]), batch_size=100, shuffle=True)
    return training, DataLoader(TensorDataset(images[1400:], labels[1400:]), batch_size=400)


def train(config, trial):
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    torch.manual_seed(trial.seed)
    trainer = L.Trainer(
        max_epochs=trial.max_budget,
        devices=1,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        callbacks=[halve.callbacks.Lightning("val_loss")],
    )
    trainer.fit(Classifier(**config), *loaders())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--gpus", type=int, nargs="+")
    parser.add_argument("--epochs", type=int, default=9, help="the most for one trial")
    arguments = parser.parse_args()

    result = halve.Sweep(
        train,
        SPACE,
        halve.Plan.hyperband(arguments.epochs),
        direction="minimize",
        executor=Processes(gpus=arguments.gpus) if arguments.gpus else None,
        concurrency=len(arguments.gpus) if arguments.gpus else 1,
        checkpoint=f"classifier-{arguments.epochs}.jsonl",
    ).run_sync()
    print(result)

    winner = Classifier.load_from_checkpoint(result.best_dir / "model.ckpt", map_location="cpu")
    accuracy = result.best.metrics["val_accuracy"]
    print(f"the winner is {winner.hparams.width} wide, and has {accuracy:.1%} accuracy")


if __name__ == "__main__":
    main()
