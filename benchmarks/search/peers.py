"""Optuna's samplers and FLAML, behind the interface that ``workers.simulate`` drives."""

import itertools
import logging
import warnings

import optuna
from tasks import active, walk

optuna.logging.set_verbosity(optuna.logging.ERROR)
warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)


class Optuna:
    """A study. With ``prune``, trials report at a ninth and a third of the budget to Optuna's ASHA."""

    def __init__(self, task, sampler, prune=False):
        self._task, self._promoted = task, []
        self._shares = (1, 3, 9) if prune else (9,)
        pruner = optuna.pruners.SuccessiveHalvingPruner(1, reduction_factor=3)
        self._study = optuna.create_study(direction="maximize", sampler=sampler, pruner=pruner)

    def ask(self):
        if self._promoted:
            trial, config, rung = self._promoted.pop()
            return (trial, config, rung), config, self._budget(rung), self._budget(rung - 1)
        trial = self._study.ask()
        config = active(self._task.space, lambda name, spec: suggest(trial, name, spec))
        return (trial, config, 0), config, self._budget(0), 0

    def tell(self, handle, score, seconds):
        trial, config, rung = handle
        if score is None:
            self._study.tell(trial, state=optuna.trial.TrialState.FAIL)
            return
        if rung == len(self._shares) - 1:
            self._study.tell(trial, score)
            return
        trial.report(score, self._shares[rung])
        if trial.should_prune():
            self._study.tell(trial, state=optuna.trial.TrialState.PRUNED)
        else:
            self._promoted.append((trial, config, rung + 1))

    def _budget(self, rung):
        return round(self._shares[rung] * self._task.max_budget / 9)


def suggest(trial, name, spec):
    if "values" not in spec:
        ask = trial.suggest_int if spec["int"] else trial.suggest_float
        return ask(name, spec["min"], spec["max"], log=spec["log"])
    if isinstance(spec["values"][0], str):
        return trial.suggest_categorical(name, spec["values"])
    # As an index, so that Optuna too knows that a list of numbers has an order.
    return spec["values"][trial.suggest_int(name, 0, len(spec["values"]) - 1)]


class Flaml:
    """BlendSearch, which weighs what a config costs. ``allowance`` is the time of all workers together."""

    def __init__(self, task, seed, allowance):
        import flaml

        logging.getLogger("flaml").setLevel(logging.ERROR)
        self._task = task
        self._ids = map(str, itertools.count())
        self._search = flaml.BlendSearch(
            metric="score",
            mode="max",
            space={name: _domain(flaml.tune, spec) for name, spec in walk(task.space)},
            seed=seed + 20,
            cost_attr="seconds",
            cost_budget=allowance,
            num_samples=-1,
        )

    def ask(self):
        for trial in itertools.islice(self._ids, 100):
            if values := self._search.suggest(trial):
                config = active(self._task.space, lambda name, _: values[name])
                return (trial, values), config, self._task.max_budget, 0
        return None

    def tell(self, handle, score, seconds):
        trial, values = handle
        result = {f"config/{name}": value for name, value in values.items()}
        result |= {"score": score, "seconds": seconds, "config": values}
        self._search.on_trial_complete(trial, result, error=score is None)


def _domain(tune, spec):
    if "values" in spec:
        return tune.choice(spec["values"])
    if spec["int"]:
        return (tune.lograndint if spec["log"] else tune.randint)(spec["min"], spec["max"] + 1)
    return (tune.loguniform if spec["log"] else tune.uniform)(spec["min"], spec["max"])


# By default, both TPE and the Gaussian process take running trials into account.
PEERS = {
    "flaml": lambda task, seed, workers, horizon: Flaml(task, seed, workers * horizon),
    "optuna-gp": lambda task, seed, *_: Optuna(task, optuna.samplers.GPSampler(seed=seed)),
    "optuna-tpe": lambda task, seed, *_: Optuna(task, optuna.samplers.TPESampler(seed=seed)),
    "optuna-tpe-asha-ninth": lambda task, seed, *_: Optuna(
        task, optuna.samplers.TPESampler(seed=seed), prune=True
    ),
}
