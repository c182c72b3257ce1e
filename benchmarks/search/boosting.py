"""Real LightGBM runs, with rounds as the budget. Fast learners lead at first, and then overfit.

A task is named ``boosting/data``. Its score is minus the validation loss.
"""

import functools

import numpy as np
from sklearn import datasets
from sklearn.model_selection import train_test_split
from tasks import at_units

DATA = {
    "cancer": lambda: (*datasets.load_breast_cancer(return_X_y=True), "binary"),
    "diabetes": lambda: (*datasets.load_diabetes(return_X_y=True), "l2"),
    "friedman": lambda: (*datasets.make_friedman1(1200, noise=1.0, random_state=0), "l2"),
    "noisy": lambda: (
        *datasets.make_classification(1200, 16, n_informative=6, flip_y=0.1, random_state=0),
        "binary",
    ),
}
# The best that any run of any tuner had found when these tasks were made.
BEST = {"cancer": -0.016728, "diabetes": -3107.88, "friedman": -1.78043, "noisy": -0.328672}
SPACE = {
    "learning_rate": {"min": 0.003, "max": 0.7, "log": True, "int": False},
    "num_leaves": {"min": 2, "max": 48, "log": True, "int": True},
    "min_data_in_leaf": {"min": 3, "max": 80, "log": True, "int": True},
    "feature_fraction": {"min": 0.3, "max": 1.0, "log": False, "int": False},
    "bagging_fraction": {"min": 0.4, "max": 1.0, "log": False, "int": False},
    "lambda_l2": {"min": 1e-4, "max": 30.0, "log": True, "int": False},
}
FIXED = {"bagging_freq": 1, "num_threads": 1, "seed": 0, "verbose": -1, "force_col_wise": True}


class Boosting:
    max_budget = 162
    continues = True
    space = SPACE

    def __init__(self, name):
        import lightgbm

        self.name = name
        self._data = name.split("/")[1]
        x, y, loss = DATA[self._data]()
        x_train, x_test, y_train, y_test = train_test_split(x, y, test_size=0.4, random_state=0)
        options = {"max_bin": 31, "feature_pre_filter": False, "verbose": -1}
        train = lightgbm.Dataset(x_train, y_train, params=options)
        test = train.create_valid(x_test, y_test, params=options)

        @functools.lru_cache(64)
        def booster(config):
            made = lightgbm.Booster(dict(config) | FIXED | {"objective": loss}, train)
            made.add_valid(test, "test")
            return made, {0: None}

        self._booster = booster

    def score(self, config, budget):
        booster, scores = self._booster(tuple(sorted(config.items())))
        if budget < max(scores) and budget not in scores:
            self._booster.cache_clear()
            return self.score(config, budget)
        for _ in range(budget - max(scores)):
            booster.update()
        return scores.get(budget) or scores.setdefault(budget, -float(booster.eval_valid()[0][2]))

    def truth(self, config):
        return self.score(config, self.max_budget)

    def score_range(self):
        rng = np.random.default_rng(0)
        configs = [at_units(SPACE, {name: rng.random() for name in SPACE}) for _ in range(200)]
        return {"median": float(np.median(list(map(self.truth, configs)))), "best": BEST[self._data]}
