"""Eighteen synthetic problems for long single-budget runs, modelled on the set that BUTChC reports on.

Each has a cost to minimise, whose lowest value is 0. The seed moves each optimum by up to a fifth of its
range, so that no tuner gains from favouring the centre or a grid, and reorders the options of each choice.
Spaces are in the dict form, which halve and BUTChC both read.
"""

import math
import random
from collections.abc import Callable
from typing import NamedTuple


class Problem(NamedTuple):
    space: dict
    cost: Callable[[dict], float]  # without noise: what the winner is judged by
    n_trials: int
    noise: float = 0.0

    def objective(self, seed):
        """What a tuner sees. Its noise is a function of the seed and the config."""
        if not self.noise:
            return self.cost
        return lambda config: (
            self.cost(config) + random.Random(f"{seed} {sorted(config.items())}").gauss(0, self.noise)
        )


class Target(NamedTuple):
    """A numeric parameter and its best value."""

    entry: dict
    best: float

    def miss(self, value):
        """The signed distance from the best value: in decades on a log scale."""
        return math.log10(value / self.best) if self.entry.get("log") else value - self.best


def target(rng, low, high, around, **flags):
    move = rng.uniform(-0.2, 0.2)
    best = around * (high / low) ** move if flags.get("log") else around + move * (high - low)
    return Target({"min": low, "max": high, **flags}, round(best) if flags.get("int") else best)


def choice(rng, options):
    """A choice among the keys of ``options``, in a shuffled order."""
    return {"values": rng.sample(list(options), len(options))}


def box(function, axes, n_trials, noise=0.0):
    """A function of the offsets from its optimum. ``axes`` holds (low, high, unshifted optimum)."""

    def build(rng):
        targets = {f"x{i}": target(rng, *axis) for i, axis in enumerate(axes)}
        space = {name: aim.entry for name, aim in targets.items()}
        return Problem(
            space,
            lambda config: function([aim.miss(config[n]) for n, aim in targets.items()]),
            n_trials,
            noise,
        )

    return build


def sphere(xs):
    return sum(x * x for x in xs)


def rosenbrock(xs):
    x, y = xs[0] + 1, xs[1] + 1
    return (1 - x) ** 2 + 100 * (y - x * x) ** 2


def rastrigin(xs):
    return sum(x * x + 10 - 10 * math.cos(math.tau * x) for x in xs)


def ackley(xs):
    ripples = sum(math.cos(math.tau * x) for x in xs) / len(xs)
    return 20 - 20 * math.exp(-0.2 * math.sqrt(sphere(xs) / len(xs))) + math.e - math.exp(ripples)


def griewank(xs):
    return 1 + sphere(xs) / 4000 - math.prod(math.cos(x / math.sqrt(i)) for i, x in enumerate(xs, 1))


STYBLINSKI_BEST = -2.903534027771177


def styblinski(xs):
    def term(x):
        return (x**4 - 16 * x * x + 5 * x) / 2

    return sum(term(x + STYBLINSKI_BEST) - term(STYBLINSKI_BEST) for x in xs)


def plateau(xs):
    return math.ceil(2 * sphere(xs)) / 2


def log_target(rng):
    x = target(rng, 1e-6, 1.0, 10**-4.5, log=True)
    return Problem({"x": x.entry}, lambda config: abs(x.miss(config["x"])), 200)


def additive(spec, n_trials):
    """A sum of terms over the active parameters.

    In ``spec``, a (Target, weight) pair costs weight x miss squared. A dict is a choice: from each option
    to its cost, or to a (cost, spec) pair if it has parameters of its own.
    """

    def space_of(rng, spec):
        space = {}
        for name, term in spec.items():
            space[name] = choice(rng, term) if isinstance(term, dict) else term[0].entry
            if isinstance(term, dict):
                branches = {o: space_of(rng, own[1]) for o, own in term.items() if isinstance(own, tuple)}
                space[name] |= {"next_level": branches} if branches else {}
        return space

    def cost_of(spec, config):
        total = 0.0
        for name, term in spec.items():
            if not isinstance(term, dict):
                total += term[1] * term[0].miss(config[name]) ** 2
            elif isinstance(own := term[config[name]], tuple):
                total += own[0] + cost_of(own[1], config)
            else:
                total += own
        return total

    def build(rng):
        terms = spec(rng)
        return Problem(space_of(rng, terms), lambda config: cost_of(terms, config), n_trials)

    return build


def integer_mix(rng):
    return {
        "depth": (target(rng, 1, 20, 7, int=True), 0.1),
        "width": (target(rng, 8, 512, 128, int=True), 1e-4),
        "dropout": (target(rng, 0.0, 1.0, 0.3), 10),
    }


def categorical_mix(rng):
    return {
        "activation": {"gelu": 0, "silu": 0.2, "relu": 0.4, "elu": 0.6, "tanh": 1.0, "sigmoid": 1.5},
        "norm": {"layer": 0, "batch": 0.3, "none": 0.8},
        "lr": (target(rng, 1e-5, 1e-1, 1e-3, log=True), 1),
        "dropout": (target(rng, 0.0, 1.0, 0.3), 5),
    }


def branch_trap(rng):
    """The branch with the best optimum has the worst average, about 9 against 1.2 and 2.1."""
    return {
        "model": {
            "steep": (0, {"a": (target(rng, -5.0, 5.0, 2), 0.35), "b": (target(rng, -5.0, 5.0, -2), 0.35)}),
            "safe": (1, {"c": (target(rng, -5.0, 5.0, 0), 0.02)}),
            "dull": (2, {"d": (target(rng, -5.0, 5.0, 0), 0.01)}),
        }
    }


def nested_pipeline(rng):
    schedule = {"constant": 0.2, "cosine": (0, {"warmup": (target(rng, 0.0, 1.0, 0.3), 2)})}
    optimizer = {
        "adam": (0, {"lr": (target(rng, 1e-5, 1e-1, 1e-3, log=True), 0.5), "schedule": schedule}),
        "sgd": (0.3, {"lr": (target(rng, 1e-4, 1.0, 1e-2, log=True), 0.5)}),
    }
    kernel = {"linear": 0.4, "rbf": (0, {"gamma": (target(rng, 1e-4, 1.0, 1e-2, log=True), 0.3)})}
    return {
        "scaler": {"standard": 0, "min_max": 0.1, "none": 0.3},
        "model": {
            "network": (0, {"layers": (target(rng, 1, 8, 3, int=True), 0.03), "optimizer": optimizer}),
            "svm": (0.3, {"C": (target(rng, 1e-2, 1e2, 1.0, log=True), 0.3), "kernel": kernel}),
            "forest": (0.6, {"depth": (target(rng, 2, 30, 12, int=True), 0.003)}),
        },
    }


def optimiser_choice(rng):
    adam = {"lr": (target(rng, 1e-5, 1e-1, 1e-3, log=True), 1), "beta": (target(rng, 0.5, 1.0, 0.85), 10)}
    sgd = {"lr": (target(rng, 1e-4, 1.0, 3e-2, log=True), 1), "momentum": (target(rng, 0.0, 1.0, 0.7), 3)}
    return {"optimizer": {"adam": (0, adam), "sgd": (0.2, sgd), "lbfgs": 0.8}}


BUILDERS = {
    "quadratic-2": box(sphere, [(-3.0, 3.0, 1), (-3.0, 3.0, -1)], 200),
    "sphere-5": box(sphere, [(-5.0, 5.0, 2)] * 5, 500),
    "sphere-10": box(sphere, [(-5.0, 5.0, 1)] * 10, 1000),
    "sphere-20": box(sphere, [(-5.0, 5.0, 1)] * 20, 1500),
    "noisy-sphere-5": box(sphere, [(-5.0, 5.0, 2)] * 5, 400, noise=1.0),
    "rosenbrock-2": box(rosenbrock, [(-2.0, 2.0, 1), (-1.0, 3.0, 1)], 500),
    "rastrigin-4": box(rastrigin, [(-5.12, 5.12, 0)] * 4, 600),
    "rastrigin-8": box(rastrigin, [(-5.12, 5.12, 0)] * 8, 1000),
    "ackley-5": box(ackley, [(-32.0, 32.0, 0)] * 5, 600),
    "griewank-6": box(griewank, [(-50.0, 50.0, 0)] * 6, 800),
    "styblinski-4": box(styblinski, [(-5.0, 5.0, STYBLINSKI_BEST)] * 4, 600),
    "log-target": log_target,
    "plateau-2": box(plateau, [(-5.0, 5.0, 2)] * 2, 300),
    "integer-mix": additive(integer_mix, 300),
    "categorical-mix": additive(categorical_mix, 300),
    "branch-trap": additive(branch_trap, 300),
    "nested-pipeline": additive(nested_pipeline, 400),
    "optimiser-choice": additive(optimiser_choice, 300),
}


def problem(name, seed):
    return BUILDERS[name](random.Random(f"{name} {seed}"))
