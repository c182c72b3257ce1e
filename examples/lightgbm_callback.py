"""Tune LightGBM with one added callback. Poor configs are dropped after a few boosting rounds.

python examples/lightgbm_callback.py
"""

import lightgbm as lgb
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

import halve

X, X_VALID, Y, Y_VALID = train_test_split(*load_breast_cancer(return_X_y=True), random_state=0)
SPACE = {
    "learning_rate": halve.Float(0.01, 0.5, log=True),
    "num_leaves": halve.Int(2, 64, log=True),
    "min_data_in_leaf": halve.Int(2, 100, log=True),
    "feature_fraction": halve.Float(0.2, 1),
}


def train(config, trial):
    lgb.train(
        {"objective": "binary", "seed": trial.seed, "verbose": -1, **config},
        lgb.Dataset(X, Y),
        num_boost_round=trial.max_budget,
        valid_sets=[lgb.Dataset(X_VALID, Y_VALID)],
        callbacks=[halve.callbacks.LightGBM("binary_logloss")],
    )


def main():
    plan = halve.Plan.of([(27, 10), (9, 30), (3, 90)])
    result = halve.Sweep(train, SPACE, plan, direction="minimize", checkpoint="boosting.jsonl").run_sync()
    print(result)

    winner = lgb.Booster(model_file=result.best_dir / "model.txt")
    accuracy = ((winner.predict(X_VALID) > 0.5) == Y_VALID).mean()
    print(f"the winner has {winner.num_trees()} trees, and {accuracy:.1%} accuracy")


if __name__ == "__main__":
    main()
