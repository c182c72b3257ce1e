"""Tunes a small network on scikit-learn's digits, with epochs as the budget.

halve run examples/digits.py
halve run examples/digits.py --checkpoint digits.jsonl    # run it again to resume
python examples/digits.py
"""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits

import halve

threadpool_limits(1)  # on matrices this small, more threads only get in each other's way

images, digits = load_digits(return_X_y=True)
x_train, x_valid, y_train, y_valid = train_test_split(images / 16, digits, stratify=digits, random_state=0)

space = {
    "lr": halve.Float(1e-4, 1e-1, log=True),
    "alpha": halve.Float(1e-6, 1, log=True),
    "units": halve.Int(8, 128, log=True),
    "activation": ["relu", "tanh"],
    "solver": halve.Branch({"adam": {}, "sgd": {"momentum": halve.Float(0.5, 0.99)}}),
}


def train(config):
    """Yields the accuracy after each epoch, so a promoted trial goes on from where it was paused."""
    network = MLPClassifier(
        hidden_layer_sizes=[config["units"]],
        activation=config["activation"],
        solver=config["solver"],
        momentum=config.get("momentum", 0.9),
        learning_rate_init=config["lr"],
        alpha=config["alpha"],
        random_state=0,
    )
    while True:
        network.partial_fit(x_train, y_train, classes=range(10))
        yield network.score(x_valid, y_valid)


plan = halve.Plan.auto(max_budget=27, total_budget=400, incremental=True)
sweep = halve.Sweep(train, space, plan, direction="maximize")

if __name__ == "__main__":
    best = sweep.run_sync().best
    print(f"Validation accuracy {best.score:.4f} with {best.config}")
