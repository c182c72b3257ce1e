import pickle

import pytest
from callbacks.sweeps import ONCE, REPLAYED, X, Y, check_aborts_at_once, paused_and_stopped, run, steps

import halve
from halve import Plan

pytest.importorskip("torch")
keras = pytest.importorskip("keras")

pytestmark = pytest.mark.filterwarnings("ignore:__array__:DeprecationWarning")
VALIDATION = X[160:], Y[160:]


def fit(lr, epochs, *callbacks, metric="val_loss", hidden=None, **options):
    keras.utils.set_random_seed(0)
    layers = [keras.Input([4]), hidden or keras.layers.Dense(8), keras.layers.Dropout(0.3)]
    model = keras.Sequential([*layers, keras.layers.Dense(1, "sigmoid")])
    model.compile(keras.optimizers.Adam(lr), "binary_crossentropy")
    callbacks = [*callbacks, pickle.loads(pickle.dumps(halve.callbacks.Keras(metric)))]
    options = {"validation_data": VALIDATION, "batch_size": 80, "verbose": 0} | options
    return model.fit(X[:160], Y[:160], epochs=epochs, callbacks=callbacks, **options)


def loss_of(folder):
    return keras.saving.load_model(folder / "model.keras").evaluate(*VALIDATION, verbose=0)


def test_a_stopped_trial_is_replayed_and_the_winner_is_saved():
    epochs = []

    def train(config, trial):
        counter = keras.callbacks.LambdaCallback(on_epoch_begin=lambda epoch, logs: epochs.append(epoch))
        fit(config["lr"], trial.max_budget, counter, keras.callbacks.ReduceLROnPlateau(patience=1))

    result, trained = paused_and_stopped(train, epochs)
    assert trained == (ONCE, REPLAYED)
    assert set(result.best.metrics) == {"loss", "val_loss", "learning_rate"}
    assert loss_of(result.best_dir) == pytest.approx(result.best.score)


def test_a_step_is_an_epoch_however_often_it_validates():
    def train(config, trial):
        fit(config["lr"], 2, validation_freq=2)
        fit(config["lr"], 4, validation_freq=[1, 4])

    assert steps(run(train, Plan.flat(1, budget=6)).best) == [2, 3, 6]


def test_the_weights_that_early_stopping_restores_are_saved():
    def train(config, trial):
        fit(1.0, 50, keras.callbacks.EarlyStopping(patience=1, restore_best_weights=True))

    result = run(train, Plan.flat(1, budget=50), score_from="best")
    assert result.best.curve[-1][1] > result.best.score == pytest.approx(loss_of(result.best_dir))


def test_a_model_that_keras_cannot_describe_has_its_weights_saved():
    class Scale(keras.layers.Layer):
        def __init__(self, settings):
            super().__init__()

        def call(self, inputs):
            return 2 * inputs

    def train(config, trial):
        fit(0.1, 1, hidden=Scale(object()))

    assert [path.name for path in run(train, Plan.flat(1)).best_dir.iterdir()] == ["model.weights.h5"]


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ({"metric": "val_acc"}, "there are 'loss', 'val_loss'"),
        ({"validation_data": None}, "there are 'loss'"),
    ],
)
def test_a_wrong_name_aborts_the_sweep(options, told):
    check_aborts_at_once(lambda config, trial: fit(0.1, 2, **options), told)


def test_outside_a_sweep_nothing_happens():
    assert fit(0.1, 2, metric="unknown").epoch == [0, 1]
