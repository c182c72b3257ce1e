"""Optuna's samplers, behind the interface that ``workers.simulate`` drives."""

import warnings

import optuna
from tasks import active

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
        config = active(self._task.space, lambda name, spec: _suggest(trial, name, spec))
        return (trial, config, 0), config, self._budget(0), 0

    def tell(self, handle, score):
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


def _suggest(trial, name, spec):
    if "values" not in spec:
        ask = trial.suggest_int if spec["int"] else trial.suggest_float
        return ask(name, spec["min"], spec["max"], log=spec["log"])
    if isinstance(spec["values"][0], str):
        return trial.suggest_categorical(name, spec["values"])
    # As an index, so that Optuna too knows that a list of numbers has an order.
    return spec["values"][trial.suggest_int(name, 0, len(spec["values"]) - 1)]


# By default, both TPE and the Gaussian process take running trials into account.
PEERS = {
    "optuna-gp": lambda task, seed, workers: Optuna(task, optuna.samplers.GPSampler(seed=seed)),
    "optuna-tpe": lambda task, seed, workers: Optuna(task, optuna.samplers.TPESampler(seed=seed)),
    "optuna-tpe-asha-ninth": lambda task, seed, workers: Optuna(
        task, optuna.samplers.TPESampler(seed=seed), prune=True
    ),
}
