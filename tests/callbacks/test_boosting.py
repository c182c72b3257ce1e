"""LightGBM and XGBoost, and through them what all the callbacks share."""

import gc
import pickle
import sys
import tempfile
import textwrap
import weakref

import numpy as np
import pytest
from callbacks.sweeps import ONCE, REPLAYED, X, Y, check_aborts_at_once, paused_and_stopped, run, steps, story
from sklearn.base import clone
from sklearn.metrics import log_loss
from support.scripts import eventually

import halve
from halve import Plan
from halve.callbacks import LightGBM, XGBoost
from halve.executors import Processes

lgb = pytest.importorskip("lightgbm")
xgb = pytest.importorskip("xgboost")

TRAINING = X[:160], Y[:160]
VALIDATION = X[160:], Y[160:]
LGB = {"objective": "binary", "subsample": 0.7, "subsample_freq": 1, "verbose": -1, "n_jobs": 1}
XGB = {"objective": "binary:logistic", "subsample": 0.7, "colsample_bytree": 0.7, "n_jobs": 1}


def lgb_train(lr, rounds, callbacks, **options):
    sets = {"valid_sets": [lgb.Dataset(*VALIDATION)], "callbacks": callbacks}
    return lgb.train(LGB | {"eta": lr} | options, lgb.Dataset(*TRAINING), rounds, **sets)


def lgb_cv(lr, rounds, callbacks):
    return lgb.cv(LGB | {"eta": lr}, lgb.Dataset(X, Y), rounds, nfold=2, callbacks=callbacks)


def lgb_fit(lr, rounds, callbacks):
    model = lgb.LGBMClassifier(learning_rate=lr, n_estimators=rounds, **LGB)
    return model.fit(*TRAINING, eval_X=VALIDATION[0], eval_y=VALIDATION[1], callbacks=callbacks)


def xgb_train(lr, rounds, callbacks, **options):
    training = xgb.DMatrix(*TRAINING)
    options |= {"evals": [(xgb.DMatrix(*VALIDATION), "valid"), (training, "train")], "verbose_eval": False}
    return xgb.train(XGB | {"eta": lr}, training, rounds, callbacks=callbacks, **options)


def xgb_cv(lr, rounds, callbacks):
    return xgb.cv(XGB | {"eta": lr}, xgb.DMatrix(X, Y), rounds, nfold=2, callbacks=callbacks)


def xgb_fit(lr, rounds, callbacks):
    model = clone(xgb.XGBClassifier(learning_rate=lr, n_estimators=rounds, callbacks=callbacks, **XGB))
    return model.fit(*TRAINING, eval_set=[TRAINING, VALIDATION], verbose=False)


def boosting(config, trial):
    lgb_train(config["lr"], trial.max_budget, [LightGBM("binary_logloss")])


def loss_of(path):
    if path.suffix == ".txt":
        return log_loss(VALIDATION[1], lgb.Booster(model_file=path).predict(VALIDATION[0]))
    return log_loss(VALIDATION[1], xgb.Booster(model_file=path).predict(xgb.DMatrix(VALIDATION[0])))


@pytest.mark.parametrize(
    ("fit", "files"),
    [
        (lgb_train, ["model.txt"]),
        (lgb_fit, ["model.txt"]),
        (lgb_cv, ["model.json"]),
        (xgb_train, ["model.ubj"]),
        (xgb_fit, ["model.ubj"]),
        (xgb_cv, ["fold-0.ubj", "fold-1.ubj"]),
    ],
)
def test_a_stopped_trial_is_replayed_and_the_winner_is_saved(fit, files):
    rounds = []

    class Counter(xgb.callback.TrainingCallback):
        def __call__(self, env):
            rounds.append(env.iteration)

        def after_iteration(self, model, epoch, evals_log):
            rounds.append(epoch)

    def train(config, trial):
        callback = LightGBM("binary_logloss") if fit.__name__.startswith("lgb") else XGBoost("logloss")
        fit(config["lr"], trial.max_budget, [Counter(), callback])

    result, trained = paused_and_stopped(train, rounds)
    assert trained == (ONCE, REPLAYED)
    assert steps(result.best) == [1, 2, 3, 4, 5, 6]
    assert sorted(path.name for path in result.best_dir.iterdir()) == files
    if fit is lgb_cv:
        means = lgb_cv(result.best.config["lr"], 6, [])["valid binary_logloss-mean"]
        assert [score for _, score in result.best.curve] == means
        assert len(lgb.CVBooster(result.best_dir / files[0]).boosters) == 2
    elif fit is xgb_cv:
        means = xgb_cv(result.best.config["lr"], 6, [])["test-logloss-mean"]
        assert [score for _, score in result.best.curve] == list(means)
    else:
        assert loss_of(result.best_dir / files[0]) == pytest.approx(result.best.score)


def test_lightgbm_saves_the_best_round_after_early_stopping():
    def train(config, trial):
        lgb_train(3 * config["lr"], 200, [lgb.early_stopping(2, verbose=False), LightGBM("binary_logloss")])

    result = run(train, Plan.of([(3, 2), (1, 200)]), score_from="best")
    assert result.best.reached == lgb.Booster(model_file=result.best_dir / "model.txt").num_trees() + 2
    assert loss_of(result.best_dir / "model.txt") == pytest.approx(result.best.score)


def test_xgboost_marks_the_best_round_after_early_stopping():
    def train(config, trial):
        stop = xgb.callback.EarlyStopping(rounds=2, data_name="valid")
        xgb_train(3 * config["lr"], 200, [XGBoost("logloss"), stop])

    result = run(train, Plan.of([(3, 2), (1, 200)]), score_from="best")
    model = xgb.Booster(model_file=result.best_dir / "model.ubj")
    assert (model.best_iteration + 3, model.best_score) == (result.best.reached, result.best.score)


def test_a_set_can_be_named_and_the_other_metrics_come_along():
    best = run(lambda config: xgb_train(0.1, 2, [XGBoost("train-logloss")]) and None, Plan.flat(1)).best
    assert best.score == best.metrics["train-logloss"] < best.metrics["valid-logloss"]


@pytest.mark.parametrize(
    ("fit", "callback", "told"),
    [
        (lgb_train, LightGBM, "no metric named 'auc'; there are 'valid_0-binary_logloss'"),
        (xgb_cv, XGBoost, "no metric named 'auc'; there are 'train-logloss', 'test-logloss'"),
        (lambda _, n, c: xgb.train(XGB, xgb.DMatrix(X, Y), n, callbacks=c), XGBoost, "a validation set"),
    ],
)
def test_a_wrong_name_aborts_the_sweep(fit, callback, told):
    check_aborts_at_once(lambda config, trial: fit(0.1, 6, [callback("auc")]), told)


def test_one_callback_serves_many_trials_at_once_and_can_be_pickled():
    callback = pickle.loads(pickle.dumps(LightGBM("binary_logloss")))
    before = pickle.dumps(callback)

    def train(config, trial):
        lgb_train(config["lr"], trial.max_budget, [callback])

    assert story(run(train, concurrency=3)) == story(run(boosting))
    assert pickle.dumps(callback) == before


def test_in_worker_processes():
    def train(config, trial):
        import lightgbm as lgb

        sets = {"valid_sets": [lgb.Dataset(*VALIDATION)], "callbacks": [LightGBM("binary_logloss")]}
        lgb.train(LGB | {"eta": config["lr"]}, lgb.Dataset(*TRAINING), trial.max_budget, **sets)

    result = run(train, max_paused=0, executor=Processes())
    assert story(result) == story(run(boosting))
    assert loss_of(result.best_dir / "model.txt") == pytest.approx(result.best.score)


def test_with_a_budget_the_reports_only_fill_the_curve():
    def without_trial(config, budget):
        lgb_train(config["lr"], budget, [LightGBM("binary_logloss")])

    def with_trial(config, budget, trial):
        without_trial(config, budget)

    plain = run(without_trial)
    saved = run(with_trial)
    assert story(plain) == story(saved) == story(run(boosting))
    assert plain.best_dir is None
    assert loss_of(saved.best_dir / "model.txt") == pytest.approx(saved.best.score)


def test_the_steps_of_two_trainings_count_on_and_the_last_model_is_saved():
    def train(config, trial):
        for lr in (0.01, config["lr"]):
            lgb_train(lr, 3, [LightGBM("binary_logloss")])

    result, _ = paused_and_stopped(train, [])
    assert steps(result.best) == [1, 2, 3, 4, 5, 6]
    assert loss_of(result.best_dir / "model.txt") == pytest.approx(result.best.score)


def test_a_model_that_the_objective_saves_is_left_alone():
    def train(config, trial):
        boosting(config, trial)
        (trial.save_dir / "model.txt").write_text("mine")

    assert (run(train).best_dir / "model.txt").read_text() == "mine"


def test_no_model_outlives_its_trial():
    models = weakref.WeakSet()

    def train(config, trial):
        lgb_train(config["lr"], 6, [lambda env: models.add(env.model), LightGBM("binary_logloss")])

    run(train)
    eventually(lambda: gc.collect() >= 0 and not models)  # the last trial's thread may still be ending


def test_outside_a_sweep_nothing_happens(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert lgb_train(0.1, 3, [LightGBM("unknown")]).num_trees() == 3
    assert xgb_train(0.1, 3, [XGBoost("unknown")]).num_boosted_rounds() == 3
    assert list(tmp_path.iterdir()) == []


SCRIPT = """
    import sys
    sys.modules.update(sklearn=None, pandas=None, matplotlib=None, dask=None)  # for a quick start
    import lightgbm as lgb, numpy as np, halve

    data = np.load("data.npz")
    x, y = data["x"], data["y"]
    lgb.train(
        {params} | dict(eta=float(sys.argv[1])), lgb.Dataset(x[:160], y[:160]), 6,
        valid_sets=[lgb.Dataset(x[160:], y[160:])], callbacks=[halve.callbacks.LightGBM(sys.argv[2])],
    )
"""


@pytest.fixture
def script(tmp_path):
    np.savez(tmp_path / "data.npz", x=X, y=Y)
    (tmp_path / "train.py").write_text(textwrap.dedent(SCRIPT).format(params=LGB))
    return lambda metric: halve.Command([sys.executable, "train.py", "{lr}", metric], cwd=tmp_path)


def test_in_a_script(script):
    plan = Plan.of([(2, 2), (1, 6)])
    result = run(script("binary_logloss"), plan, max_paused=0)
    assert story(result) == story(run(boosting, plan))
    assert loss_of(result.best_dir / "model.txt") == pytest.approx(result.best.score)


def test_a_wrong_name_in_a_script_aborts_the_sweep(script):
    with pytest.raises(halve.SweepAborted, match="there are 'valid_0-binary_logloss'"):
        run(script("auc"), Plan.of([(20, 2), (1, 6)]))
