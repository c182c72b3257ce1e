"""Tuning tasks on the YAHPO Gym surrogates (Pfisterer, Schneider et al.; Apache-2.0).

A task is named ``scenario/instance``, or ``scenario/instance/grid`` for its all-discrete variant.
"""

import functools
import json
import math
from pathlib import Path

import numpy as np
import onnxruntime


def _named(lcbench, xgboost, suffix=""):
    return [f"lcbench/{i}{suffix}" for i in lcbench.split()] + [
        f"rbv2_xgboost/{i}{suffix}" for i in xgboost.split()
    ]


# The sampler was developed on "main" and on other instances, but never on the held-back ones.
SUITES = {
    "main": _named("3945 7593 126025 167104 167168 168330 189873 189906", "12 16 1501 40499"),
    "held-back": _named("126029 167149 167181 167200 168868 189862", "14 307 1476 40975"),
    "held-back, discrete": _named("167152 168331 189354 189908", "28 1493", "/grid"),
}

# The model's input columns, the output columns of the score and the time, and how the budget enters.
SCENARIOS = {
    "lcbench": {
        "categorical": ["OpenML_task_id"],
        "numeric": "epoch batch_size learning_rate momentum weight_decay num_layers max_units max_dropout",
        "output": 1,
        "seconds": 0,
        "max_budget": 52,
        "continues": True,
        "fixed": lambda instance, budget: {"OpenML_task_id": instance, "epoch": budget},
    },
    "rbv2_xgboost": {
        "categorical": ["task_id", "booster", "num.impute.selected.cpo"],
        "numeric": "nrounds eta gamma lambda alpha subsample max_depth min_child_weight "
        "colsample_bytree colsample_bylevel rate_drop skip_drop trainsize repl",
        "output": 0,
        "seconds": 6,
        "max_budget": 27,
        "continues": False,
        "fixed": lambda instance, budget: {"task_id": instance, "trainsize": budget / 27, "repl": 10},
    },
}
GRID_STEPS = 5


class Task:
    """One data set of one scenario. Scores are accuracies: higher is better."""

    def __init__(self, data: Path, name: str) -> None:
        self.name = name
        scenario, self._instance, *variant = name.split("/")
        self._layout = SCENARIOS[scenario]
        self.max_budget = self._layout["max_budget"]
        self.continues = self._layout["continues"]  # a promoted trial pays only for the added budget
        self._codes = json.loads((data / scenario / "encoding.json").read_text())
        self._model = _model(data / scenario / "model.onnx")
        described = json.loads((data / scenario / "config_space.json").read_text())
        self.space = _tree(described, skip=set(self._layout["fixed"]("", 1)), discrete=bool(variant))

    def score(self, config, budget):
        return float(self.scores([config], budget)[0])

    def truth(self, config):
        return self.score(config, self.max_budget)

    def scores(self, configs, budget):
        return self._predict(configs, budget)[:, self._layout["output"]]

    def seconds(self, configs, budget):
        """The time that each takes to train from nothing."""
        return np.maximum(self._predict(configs, budget)[:, self._layout["seconds"]], 0.01)

    @functools.cached_property
    def mean_seconds(self):
        """Of a random config at the full budget."""
        rng = np.random.default_rng(0)
        configs = [active(self.space, lambda _, spec: _value(spec, rng.random())) for _ in range(5000)]
        return float(self.seconds(configs, self.max_budget).mean())

    def _predict(self, configs, budget):
        rows = [config | self._layout["fixed"](self._instance, budget) for config in configs]
        codes = [[self._codes[k][row.get(k, "#na#")] for k in self._layout["categorical"]] for row in rows]
        numbers = [[row.get(k, 0) for k in self._layout["numeric"].split()] for row in rows]
        feed = {"x_cat": np.array(codes, np.int32), "x_cont": np.array(numbers, np.float32)}
        return self._model.run(None, feed)[0]

    def score_range(self):
        """The median score of 6,000 random configs, and the best that a long evolutionary search finds."""
        rng = np.random.default_rng(0)
        names = sorted({name for name, _ in walk(self.space)})

        def scored(units):
            configs = [at_units(self.space, dict(zip(names, row, strict=True))) for row in units.tolist()]
            return self.scores(configs, self.max_budget)

        units = rng.random((6000, len(names)))
        scores = scored(units)
        median, islands = float(np.median(scores)), np.argsort(-scores)[:60]
        units, scores = units[islands], scores[islands]
        for step in np.geomspace(0.5, 0.01, 300):
            moves = rng.normal(0, step, units.shape) * (rng.random(units.shape) < 0.4)
            moved = np.clip(units + moves, 0, 1)
            found = scored(moved)
            units, scores = np.where((found >= scores)[:, None], moved, units), np.maximum(found, scores)
        return {"median": median, "best": float(scores.max())}


def walk(space):
    """Each parameter, once for every branch that it appears under."""
    for name, spec in space.items():
        yield name, spec
        for branch in spec.get("next_level", {}).values():
            yield from walk(branch)


def active(space, pick):
    """A config, with ``pick(name, spec)`` as the value of each parameter on the chosen branches."""
    config = {}
    for name, spec in space.items():
        config[name] = pick(name, spec)
        config |= active(spec.get("next_level", {}).get(config[name], {}), pick)
    return config


def at_units(space, units):
    return active(space, lambda name, spec: _value(spec, units[name]))


def _value(spec, unit):
    if "values" in spec:
        return spec["values"][min(int(unit * len(spec["values"])), len(spec["values"]) - 1)]
    pad = 0.499 if spec["int"] else 0
    low, high = spec["min"] - pad, spec["max"] + pad
    value = (
        math.exp(math.log(low) + unit * math.log(high / low)) if spec["log"] else low + unit * (high - low)
    )
    return round(value) if spec["int"] else min(max(value, low), high)


@functools.cache
def _model(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


def _tree(described, skip, discrete):
    """A ConfigSpace description in the nested-dict form."""
    space = {}
    for p in described["hyperparameters"]:
        if p["name"] in skip:
            continue
        if p["type"] == "categorical":
            space[p["name"]] = {"values": p["choices"]}
            continue
        spec = {"min": p["lower"], "max": p["upper"], "log": p["log"], "int": p["type"] == "uniform_int"}
        steps = [_value(spec, i / (GRID_STEPS - 1)) for i in range(GRID_STEPS)]
        space[p["name"]] = {"values": sorted(set(steps))} if discrete else spec
    for condition in described["conditions"]:
        child = space.pop(condition["child"])
        branches = space[condition["parent"]].setdefault("next_level", {})
        for value in condition.get("values") or [condition["value"]]:
            branches.setdefault(value, {})[condition["child"]] = child
    return space
