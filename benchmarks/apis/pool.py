"""Pools of prompts: a score for each prompt and example.

The best prompt is the one that exhaustive evaluation finds: the highest mean over all the examples.
In most, prompt i is right on example j with probability sigmoid(ability[i] - difficulty[j]), drawn once.
In some, the prompts are real classifiers, scored on held-out rows of scikit-learn's data sets.
"""

import functools
import warnings

import numpy as np
from scipy.special import expit
from sklearn import datasets
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import ParameterGrid, train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import minmax_scale
from sklearn.tree import DecisionTreeClassifier

GRIDS = {
    KNeighborsClassifier: {
        "n_neighbors": [1, 2, 3, 5, 9, 15],
        "weights": ["uniform", "distance"],
        "p": [1, 2],
    },
    LogisticRegression: {"alpha": np.geomspace(100, 0.001, 12), "fit_intercept": [True, False]},
    DecisionTreeClassifier: {
        "max_depth": [3, 5, 8, None],
        "max_features": [0.2, 0.5, 1.0],
        "random_state": [0, 1],
    },
    ExtraTreesClassifier: {"n_estimators": [5, 15, 40], "max_depth": [3, 6, None], "random_state": [0, 1, 2]},
    MLPClassifier: {
        "hidden_layer_sizes": [8, 32],
        "learning_rate_init": [0.003, 0.01, 0.03],
        "max_iter": [20, 60],
        "random_state": [0, 1],
    },
    GaussianNB: {"var_smoothing": np.geomspace(1e-6, 1, 9)},
    functools.partial(LinearDiscriminantAnalysis, "lsqr"): {"shrinkage": np.linspace(0.05, 0.95, 8)},
}
TASKS = {
    "digits": lambda: datasets.load_digits(return_X_y=True),
    "parity": lambda: (datasets.load_digits().data, datasets.load_digits().target % 2),
    "cancer": lambda: datasets.load_breast_cancer(return_X_y=True),
}


def draw(kind, seed, n_prompts=100, n_examples=1000):
    """The scores, with a row for each prompt."""
    return KINDS[kind](np.random.default_rng([seed, 2718]), n_prompts, n_examples)


def within_a_point(scores):
    """For each prompt, whether it is a good pick."""
    totals = scores.sum(axis=1)
    return totals >= totals.max() - scores.shape[1] / 100 - 1e-9  # sums of tenths are inexact


def right_or_wrong(rng, logits):
    return (rng.random(logits.shape) < expit(logits)).astype(float)


def abilities(mean, spread, rng, n, m):
    return right_or_wrong(rng, rng.normal(mean, spread, (n, 1)) - rng.normal(0, 1.5, m))


def one_ahead(mean, spread, lead, rng, n, m):
    logits = rng.normal(mean, spread, (n, 1)) - rng.normal(0, 1.5, m)
    logits[rng.integers(n)] += lead
    return right_or_wrong(rng, logits)


def families(rng, n, m):
    """Variants of eight prompts, which err on the same examples."""
    family = rng.integers(8, size=n)
    ability = rng.normal(1, 0.5, 8)[family] + rng.normal(0, 0.2, n)
    quirks = rng.normal(0, 1.5, (8, m))[family]
    return right_or_wrong(rng, ability[:, None] - rng.normal(0, 2.25, m) + quirks)


def judge(rng, n, m):
    """Marks out of ten."""
    marks = rng.normal(6.5, 0.4, (n, 1)) - rng.normal(0, 1.5, m) + rng.normal(0, 1.3, (n, m))
    return np.clip(np.round(marks), 0, 10) / 10


def slopes(mean, spread, variety, rng, n, m):
    """Hard examples hurt some prompts more than others."""
    slope = rng.lognormal(0, variety, (n, 1))
    return right_or_wrong(rng, rng.normal(mean, spread, (n, 1)) - slope * rng.normal(0, 1.5, m))


def item_response(rng, n, m):
    """A hard test, in which both prompts and examples have slopes."""
    slope = rng.uniform(0.3, 2.5, (n, 1)) * rng.lognormal(0, 0.4, m)
    return right_or_wrong(rng, slope * (rng.normal(-1.5, 0.4, (n, 1)) - rng.normal(0, 1, m)))


def topics(rng, n, m):
    """Each prompt has its own ability in each of five topics."""
    return right_or_wrong(rng, rng.normal(0.5, 1, (n, 5))[:, rng.integers(5, size=m)] - rng.normal(0, 1, m))


def copies(rng, n, m):
    """Edits of one prompt. Most change few answers, and some change many."""
    originals = abilities(1, 0.3, rng, n + 1, m)
    return np.where(rng.random((n, m)) < rng.beta(0.3, 2, (n, 1)), originals[1:], originals[0])


def needle_in_noise(rng, n, m):
    """Equal prompts, but for one that is three points ahead."""
    scores = rng.normal(0, 0.13, (n, m)) + rng.normal(0, 0.15, m)
    scores[rng.integers(n)] += 0.03
    return scores


def latency(rng, n, m):
    """Minus the seconds taken, where one call in a hundred takes ten times as long."""
    seconds = np.exp(rng.normal(-1, 0.25, (n, 1)) + rng.normal(0, 0.5, m) + rng.normal(0, 0.5, (n, m)))
    return -seconds * np.where(rng.random((n, m)) < 0.01, 10, 1)


@functools.cache
def answers(task):
    """For each of 140 classifiers and each held-out row: whether it is right, and minus its log loss."""
    features, labels = TASKS[task]()
    train, test, known, truth = train_test_split(
        minmax_scale(features), labels, train_size=0.15, random_state=0
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        models = [kind(**config).fit(train, known) for kind in GRIDS for config in ParameterGrid(GRIDS[kind])]
    chances = np.array([model.predict_proba(test) for model in models])
    return {
        "accuracy": (chances.argmax(axis=2) == truth).astype(float),
        "log loss": np.log(chances[:, np.arange(len(truth)), truth].clip(1e-6)),
    }


def classifiers(task, metric, rng, n_prompts, n_examples):
    """Some of the classifiers on some of the rows, or all where there are too few, in a random order."""
    scores = answers(task)[metric]
    return rng.permutation(rng.permutation(scores)[:n_prompts], axis=1)[:, :n_examples]


bind = functools.partial
MAIN = {
    "spread": bind(abilities, 1, 0.5),  # accuracies of 67%, with a standard deviation of 8 points
    "close": bind(abilities, 1, 0.2),  # 3.5 points
    "families": families,
    "clear": bind(one_ahead, 0, 0.6, 2.5),
    "judge": judge,
}
HARD = {
    "slopes": bind(slopes, -2, 0.4, 0.5),
    "needle": bind(one_ahead, 1, 0.1, 0.5),
    "needle in noise": needle_in_noise,
    "rare": bind(abilities, -6, 0.7),
    "digits": bind(classifiers, "digits", "accuracy"),
}
HELD_OUT = {  # the race's constants were chosen without these
    "item response": item_response,
    "steep slopes": bind(slopes, -3, 0.3, 0.8),
    "nearly perfect": bind(abilities, 3.5, 0.5),
    "topics": topics,
    "copies": copies,
    "latency": latency,
    "parity": bind(classifiers, "parity", "accuracy"),
    "cancer": bind(classifiers, "cancer", "accuracy"),
    "log loss": bind(classifiers, "digits", "log loss"),
}
KINDS = MAIN | HARD | HELD_OUT
