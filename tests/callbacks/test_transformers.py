import gc
import pickle
import tempfile

import pytest
from callbacks.sweeps import ONCE, REPLAYED, check_aborts_at_once, paused_and_stopped, run, steps, story

import halve
from halve import Plan

torch = pytest.importorskip("torch")
pytest.importorskip("accelerate")
transformers = pytest.importorskip("transformers")

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
TOKENS = torch.randint(1, 12, (24, 5), generator=torch.Generator().manual_seed(0))
ROWS = [{"input_ids": tokens, "labels": tokens[0] % 2} for tokens in TOKENS]
SHORT = Plan.of([(2, 2), (1, 4)])


@pytest.fixture(scope="module", autouse=True)
def _quick_collections():
    """Each training starts with a full collection, which would take most of its time."""
    gc.freeze()
    yield
    gc.unfreeze()


def masked(rows):
    """It draws random numbers, as a collator for masked language modelling does."""
    batch = transformers.default_data_collator(rows)
    return batch | {"input_ids": batch["input_ids"] * (torch.rand(len(rows), 5) > 0.2)}


def trainer_for(lr, batches=None, callbacks=(), *, metric="eval_loss", sets=ROWS[16:], **options):
    transformers.set_seed(0)
    sizes = {"vocab_size": 12, "dim": 8, "hidden_dim": 8, "n_layers": 1, "n_heads": 1}
    model = transformers.DistilBertForSequenceClassification(transformers.DistilBertConfig(**sizes))
    if batches is not None:
        model.register_forward_hook(lambda *_: batches.append(1) if model.training else None)
    usual = {"num_train_epochs": 6, "eval_strategy": "epoch", "save_strategy": "no", "disable_tqdm": True}
    arguments = transformers.TrainingArguments(
        tempfile.mkdtemp(dir="."), learning_rate=lr / 10, use_cpu=True, report_to="none", **usual | options
    )
    callbacks = [pickle.loads(pickle.dumps(halve.callbacks.Transformers(metric))), *callbacks]
    return transformers.Trainer(model, arguments, masked, ROWS[:16], sets, callbacks=callbacks)


@pytest.mark.parametrize(("resumes", "epochs"), [(False, REPLAYED), (True, ONCE)])
def test_a_stopped_trial_goes_on_if_it_is_given_its_folder(resumes, epochs):
    batches = []
    weights = {}

    def train(config, trial):
        trainer = trainer_for(config["lr"], batches, eval_on_start=True)
        trainer.train(resume_from_checkpoint=trial.load_dir if resumes else None)
        trainer.evaluate()
        weights.update(trainer.model.state_dict())

    result, trained = paused_and_stopped(train, batches)
    assert trained == (2 * ONCE, 2 * epochs)
    assert steps(result.best) == [1, 2, 3, 4, 5, 6]
    assert set(result.best.metrics) == {"eval_loss", "epoch"}
    winner = transformers.AutoModelForSequenceClassification.from_pretrained(result.best_dir)
    torch.testing.assert_close(winner.state_dict(), weights, rtol=0, atol=0)


def early_stopping(**options):
    stop = transformers.EarlyStoppingCallback(2, 100)
    return {"callbacks": [stop], "metric_for_best_model": "loss", "save_strategy": "epoch", **options}


TWO_SETS = {"a": ROWS[16:20], "b": ROWS[20:]}


@pytest.mark.parametrize(
    ("options", "n_steps", "trained"),
    [
        (lambda: {"sets": TWO_SETS, "metric": "b_loss"}, 4, (12, 12)),
        (lambda: {"sets": TWO_SETS, "metric": "a_loss"}, 4, (12, 16)),
        (lambda: {"eval_strategy": "steps", "eval_steps": 1, "num_train_epochs": 2}, 4, (6, 6)),
        (lambda: {"eval_strategy": "steps", "eval_steps": 1, "per_device_train_batch_size": 4}, 16, (18, 20)),
        (lambda: early_stopping(restore_callback_states_from_checkpoint=True), 3, (10, 10)),
        (early_stopping, 3, (10, 14)),
        (lambda: {"load_best_model_at_end": True, "save_strategy": "epoch"}, 4, (12, 16)),
    ],
)
def test_it_goes_on_where_it_can_and_is_replayed_elsewhere(options, n_steps, trained):
    batches = []

    def train(config, trial):
        trainer = trainer_for(config["lr"], batches, **{"num_train_epochs": 4} | options())
        trainer.train(resume_from_checkpoint=trial.load_dir)

    result, counts = paused_and_stopped(train, batches, SHORT)
    assert (len(result.best.curve), counts) == (n_steps, trained)


def test_a_trial_that_is_stopped_long_after_it_paused_gives_the_same_history():
    def train(config, trial):
        trainer_for(config["lr"]).train(resume_from_checkpoint=trial.load_dir)

    assert story(run(train, max_paused=1)) == story(run(train))


def test_a_trial_that_looks_at_its_folder_but_starts_afresh_counts_from_the_start():
    def train(config, trial):
        print(trial.load_dir)
        trainer_for(config["lr"], num_train_epochs=4).train()

    result, _ = paused_and_stopped(train, [], SHORT)
    assert steps(result.best) == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ({"metric": "f1", "sets": TWO_SETS}, "'eval_a_loss'.*'eval_b_loss'"),
        ({"eval_strategy": "no"}, "eval_strategy"),
    ],
)
def test_a_metric_that_never_comes_aborts_the_sweep(options, told):
    check_aborts_at_once(lambda config, trial: trainer_for(0.1, **options).train(), told)


def test_outside_a_sweep_nothing_happens():
    assert trainer_for(0.1, metric="unknown", num_train_epochs=1).train().global_step == 2
