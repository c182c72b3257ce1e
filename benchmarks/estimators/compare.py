"""HyperbandSearchCV against scikit-learn's random and halving searches. About 6 CPU-minutes.

The protocol:

- All searches get the same estimator, space, five shuffled folds, training rows and seed.
- The score is the refitted winner's, on rows that no search saw.
- The time is the CPU time of `fit`, refit included, on one thread.
- halve runs with its defaults, and also with one bracket.
- RandomizedSearchCV tries as many candidates as halve's default does.
- HalvingRandomSearchCV runs with its defaults, and "matched": as many candidates, ending on all rows.
  Its defaults start thousands of candidates on 50,000 rows, so that run needs --all.
"""

import argparse
import sys
import time
import warnings
from collections import defaultdict
from statistics import geometric_mean, mean

from scipy.stats import loguniform, randint, uniform
from sklearn import datasets, ensemble
from sklearn.base import is_classifier
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.model_selection import (
    HalvingRandomSearchCV,
    KFold,
    RandomizedSearchCV,
    StratifiedKFold,
    train_test_split,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from halve.sklearn import HyperbandSearchCV

SVM = (
    make_pipeline(StandardScaler(), SVC()),
    {"svc__C": loguniform(1e-2, 1e3), "svc__gamma": loguniform(1e-4, 1)},
)
FOREST_SPACE = {
    "max_depth": randint(2, 20),
    "min_samples_leaf": randint(1, 20),
    "max_features": uniform(0.1, 0.9),
}
FOREST = ensemble.RandomForestClassifier(30, random_state=0), FOREST_SPACE
REGRESSION_FOREST = ensemble.RandomForestRegressor(15, random_state=0), FOREST_SPACE
BOOSTING = (
    ensemble.GradientBoostingRegressor(n_estimators=60, random_state=0),
    {"learning_rate": loguniform(0.01, 1), "max_depth": randint(1, 7), "subsample": uniform(0.4, 0.6)},
)
HISTOGRAM_BOOSTING = (
    ensemble.HistGradientBoostingClassifier(max_iter=30, early_stopping=False, random_state=0),
    {
        "learning_rate": loguniform(0.01, 1),
        "max_leaf_nodes": randint(4, 64),
        "min_samples_leaf": randint(2, 100),
        "l2_regularization": loguniform(1e-3, 1e2),
    },
)


def clusters(n_rows):
    return datasets.make_classification(n_rows, 12, n_informative=8, n_clusters_per_class=4, random_state=0)


# name: (data, training rows, model, seeds)
TASKS = {
    "breast cancer, forest": (lambda: datasets.load_breast_cancer(return_X_y=True), 400, FOREST, 3),
    "diabetes, boosting": (lambda: datasets.load_diabetes(return_X_y=True), 300, BOOSTING, 3),
    "digits, SVM": (lambda: datasets.load_digits(return_X_y=True), 1200, SVM, 3),
    "clusters, SVM": (lambda: clusters(13_000), 3000, SVM, 2),
    "Friedman 1, forest": (
        lambda: datasets.make_friedman1(13_000, noise=1.0, random_state=0),
        3000,
        REGRESSION_FOREST,
        2,
    ),
    "clusters, histogram boosting": (lambda: clusters(80_000), 50_000, HISTOGRAM_BOOSTING, 2),
}
OURS, ONE_BRACKET = "halve", "halve, 1 bracket"
PEERS = ("random", "halving", "halving, matched")


def compare(task, seed, everything):
    """Each search's name, CPU seconds and held-out score."""
    load, n_rows, (estimator, space), _ = TASKS[task]
    X, X_test, y, y_test = train_test_split(*load(), train_size=n_rows, random_state=seed)
    cv = (StratifiedKFold if is_classifier(estimator) else KFold)(5, shuffle=True, random_state=seed)

    def measure(search):
        start = time.process_time()
        search.fit(X, y)
        return time.process_time() - start, search.score(X_test, y_test)

    ours = HyperbandSearchCV(estimator, space, cv=cv, random_seed=seed)
    yield OURS, *measure(ours)
    yield ONE_BRACKET, *measure(HyperbandSearchCV(estimator, space, n_brackets=1, cv=cv, random_seed=seed))
    n = sum(bracket["n_candidates"] for bracket in ours.brackets_)
    shared = {"cv": cv, "random_state": seed, "return_train_score": False}
    yield "random", *measure(RandomizedSearchCV(estimator, space, n_iter=n, **shared))
    if everything or n_rows < 10_000:
        yield "halving", *measure(HalvingRandomSearchCV(estimator, space, **shared))
    matched = HalvingRandomSearchCV(estimator, space, n_candidates=n, min_resources="exhaust", **shared)
    yield "halving, matched", *measure(matched)


def print_table(runs):
    print("| Task | Rows | " + " | ".join((OURS, ONE_BRACKET, *PEERS)) + " |\n" + "|---" * 7 + "|")
    against = defaultdict(list)
    for task, searches in runs.items():
        means = {
            name: [mean(column) for column in zip(*rows, strict=True)] for name, rows in searches.items()
        }
        cells = []
        for name in (OURS, ONE_BRACKET, *PEERS):
            seconds, score = means.get(name, (None, None))
            cells.append("not run" if score is None else f"{score:.4f} in {seconds:.1f} s")
            if name in PEERS and score is not None:
                against[name].append((seconds / means[OURS][0], means[OURS][1] - score))
                cells[-1] += f" ({against[name][-1][0]:.1f}x)"
        print(f"| {task} | {TASKS[task][1]:,} | " + " | ".join(cells) + " |")
    print()
    for name, rows in against.items():
        ratios, leads = zip(*rows, strict=True)
        print(
            f"Against {name}: {geometric_mean(ratios):.1f}x faster (geometric mean), score {mean(leads):+.4f}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="the small tasks, one seed: about 30 seconds")
    parser.add_argument(
        "--all", action="store_true", help="also the halving search's defaults on 50,000 rows"
    )
    parser.add_argument("--seeds", type=int, help="this many seeds for every task")
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # the halving search warns of its tiny folds
    runs = {task: defaultdict(list) for task in TASKS if not options.quick or TASKS[task][1] < 2000}
    seeds = {task: options.seeds or (1 if options.quick else TASKS[task][3]) for task in runs}
    with threadpool_limits(1):
        for seed in range(max(seeds.values())):
            for task in (task for task in runs if seed < seeds[task]):
                for name, seconds, score in compare(task, seed, options.all):
                    runs[task][name].append((seconds, score))
                    print(f"{task}, seed {seed}, {name}: {score:.4f} in {seconds:.2f} s", file=sys.stderr)
    print_table(runs)


if __name__ == "__main__":
    main()
