import pickle
import random

import numpy as np
import pytest
from callbacks.sweeps import ONCE, REPLAYED, X, Y, check_aborts_at_once, paused_and_stopped, run, steps, story

import halve
from halve import Plan

torch = pytest.importorskip("torch")
torchmetrics = pytest.importorskip("torchmetrics")
lightning = pytest.importorskip("lightning.pytorch")
older = pytest.importorskip("pytorch_lightning")

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.filterwarnings("error::RuntimeWarning")]
POINTS = torch.tensor(X)
LABELS = torch.tensor(Y)
SHORT = Plan.of([(2, 2), (1, 4)])


def model_class(package):
    class Model(package.LightningModule):
        """Whatever it keeps or draws shows in its metrics."""

        def __init__(self, lr=0.1, epochs=None):
            super().__init__()
            self.lr = lr
            self.epochs = [] if epochs is None else epochs
            self.net = torch.nn.Sequential(
                torch.nn.Linear(4, 8), torch.nn.Dropout(0.3), torch.nn.Linear(8, 2)
            )
            self.worst = torchmetrics.MaxMetric()
            self.noise = 0.5

        def on_train_epoch_start(self):
            self.epochs.append(self.current_epoch)
            self.noise /= 2
            if self.current_epoch == 1:
                self.net[0].bias.requires_grad_(False)

        def training_step(self, batch):
            points = batch[0] + self.noise * (random.random() + np.random.rand())
            loss = torch.nn.functional.cross_entropy(self.net(points), batch[1])
            self.log("train_loss", loss, on_step=False, on_epoch=True)
            return loss

        def validation_step(self, batch):
            loss = torch.nn.functional.cross_entropy(self.net(batch[0]), batch[1])
            self.worst.update(loss)
            self.log("val_loss", loss)

        def on_train_epoch_end(self):
            self.log_dict({"worst": self.worst.max_value, "cost": -1.0, "steps": float(self.global_step)})

        def configure_optimizers(self):
            optimizer = torch.optim.Adam(self.parameters(), self.lr)
            plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, "max", 0.8, patience=0)
            decay = torch.optim.lr_scheduler.StepLR(optimizer, 3, 0.9)
            return [optimizer], [
                {"scheduler": plateau, "monitor": "train_loss"},
                {"scheduler": decay, "interval": "step"},
            ]

    return Model


def loader(rows, **options):
    return torch.utils.data.DataLoader(
        torch.utils.data.TensorDataset(POINTS[rows], LABELS[rows]), 80, **options
    )


def fit(lr, epochs=None, callbacks=(), *, package=lightning, metric="val_loss", loading=None, **options):
    torch.manual_seed(0)
    np.random.seed(0)
    random.seed(0)
    model = model_class(package)(lr, epochs)
    quiet = dict.fromkeys(["logger", "enable_progress_bar", "enable_model_summary"], False)
    options = {"max_epochs": 6, "enable_checkpointing": False, "accelerator": "cpu"} | quiet | options
    callback = pickle.loads(pickle.dumps(halve.callbacks.Lightning(metric)))
    trainer = package.Trainer(callbacks=[*callbacks, callback], **options)
    trainer.fit(model, loader(slice(160), **(loading or {"shuffle": True})), loader(slice(160, None)))
    return trainer


@pytest.mark.parametrize("package", [lightning, older], ids=lambda package: package.__name__)
def test_a_stopped_trial_goes_on_and_the_winner_is_saved(package):
    epochs = []

    def train(config, trial):
        logs = {"logger": package.loggers.CSVLogger("logs"), "enable_checkpointing": True}
        trainer = fit(config["lr"], epochs, package=package, **logs)
        trainer.validate(trainer.model, loader(slice(10)), verbose=False)

    result, trained = paused_and_stopped(train, epochs)
    assert trained == (ONCE, ONCE)
    assert set(result.best.metrics) == {"train_loss", "val_loss", "worst", "steps"}
    assert [path.name for path in result.best_dir.iterdir()] == ["model.ckpt"]
    winner = model_class(package).load_from_checkpoint(result.best_dir / "model.ckpt").eval()
    loss = torch.nn.functional.cross_entropy(winner.net(POINTS[160:]), LABELS[160:])
    assert loss.item() == pytest.approx(result.best.score)


def test_the_scores_are_those_of_training_with_no_sweep(tmp_path):
    best = run(lambda config, trial: fit(config["lr"]) and None, max_paused=0).best
    assert fit(best.config["lr"], metric="unknown").callback_metrics["val_loss"] == best.score
    assert list(tmp_path.iterdir()) == []


def test_a_trial_that_is_stopped_long_after_it_paused_goes_on():
    epochs = []

    def train(config, trial):
        fit(config["lr"], epochs)

    assert story(run(train, max_paused=1)) == story(run(train))
    assert len(epochs) == 2 * ONCE


def own_generator():
    return {"loading": {"shuffle": True, "generator": torch.Generator().manual_seed(1)}}


def own_sampler():
    return {"loading": {"sampler": torch.utils.data.DistributedSampler(range(160), 1, 0)}}


class Jitter:
    def __init__(self):
        self.streams = [np.random.default_rng(0)]

    def __call__(self, rows):
        points, labels = torch.utils.data.default_collate(rows)
        return points + self.streams[0].random(), labels


def best_checkpoint():
    return {
        "callbacks": [lightning.callbacks.ModelCheckpoint(monitor="val_loss")],
        "enable_checkpointing": True,
    }


@pytest.mark.parametrize(
    ("options", "reported", "trained"),
    [
        (own_generator, [1, 2, 3, 4], (6, 6)),
        (lambda: {"check_val_every_n_epoch": 2, "num_sanity_val_steps": 0}, [2, 4], (6, 6)),
        (lambda: {"val_check_interval": 0.5, "accumulate_grad_batches": 2}, [1, 2, 3, 4], (6, 6)),
        (lambda: {"max_steps": 8, "max_epochs": None}, [1, 2, 3, 4], (6, 6)),
        (lambda: {"limit_val_batches": 0, "metric": "train_loss"}, [1, 2, 3, 4], (6, 6)),
        (lambda: {"val_check_interval": 1, "max_epochs": 2}, [1, 2, 3, 4], (3, 4)),
        (lambda: {"reload_dataloaders_every_n_epochs": 1}, [1, 2, 3, 4], (6, 8)),
        (lambda: {"loading": {"collate_fn": Jitter()}}, [1, 2, 3, 4], (6, 8)),
        (own_sampler, [1, 2, 3, 4], (6, 8)),
        (best_checkpoint, [1, 2, 3, 4], (6, 8)),
    ],
)
def test_it_goes_on_where_it_can_and_is_replayed_elsewhere(options, reported, trained):
    epochs = []

    def train(config, trial):
        fit(config["lr"], epochs, **{"max_epochs": 4} | options())

    result, counts = paused_and_stopped(train, epochs, SHORT)
    assert (steps(result.best), counts) == (reported, trained)


@pytest.mark.parametrize(
    ("patience", "trained"), [(3, (8, 8)), (2, (7, 10))], ids=["in a round", "at its end"]
)
def test_early_stopping_keeps_its_count(patience, trained):
    epochs = []

    def train(config, trial):
        fit(config["lr"], epochs, [lightning.callbacks.EarlyStopping("val_loss", 100, patience)])

    result, counts = paused_and_stopped(train, epochs)
    assert (result.best.reached, counts) == (patience + 1, trained)


def test_files_of_the_objectives_own_are_not_taken_for_a_checkpoint():
    def train(config, trial):
        (trial.save_dir / "notes").write_text("")
        fit(config["lr"], max_epochs=2)
        fit(config["lr"] / 2, max_epochs=4)

    result, _ = paused_and_stopped(train, [])
    assert steps(result.best) == [1, 2, 3, 4, 5, 6]


def test_with_a_budget_each_round_starts_afresh():
    epochs = []

    def train(config, budget, trial):
        fit(config["lr"], epochs, max_epochs=budget)

    result = run(train)
    assert (len(epochs), steps(result.best)) == (REPLAYED, [1, 2, 3, 4, 5, 6])
    assert (result.best_dir / "model.ckpt").exists()
    assert story(run(lambda config, budget: fit(config["lr"], max_epochs=budget) and None)) == story(result)


def test_a_wrong_name_aborts_the_sweep():
    check_aborts_at_once(lambda config, trial: fit(0.1, metric="val_acc"), "there are .*'val_loss'")
