"""Made-up tasks with budgets, for traits that the YAHPO tasks lack. Their optima lie inside the ranges.

A task is named ``family/instance``. As for the YAHPO tasks, higher scores are better.
"""

import math
import random
import statistics

from tasks import at_units

FAMILIES = {
    "noisy": "an accuracy over 270 examples, with its sampling noise; six choices",
    "crossing": "learning curves that cross, heavy-tailed losses and a region that fails; ten numbers",
    "sparse": "40 numbers, of which six matter",
}


class Synthetic:
    continues = True

    def __init__(self, name: str) -> None:
        self.name, self._family = name, name.split("/")[0]
        rng = random.Random(name)
        self.max_budget = 270 if self._family == "noisy" else 81
        if self._family == "noisy":
            sizes = {"a": 8, "b": 5, "c": 4, "d": 3}
            self.space = {k: {"values": [f"{k}{i}" for i in range(n)]} for k, n in sizes.items()}
            self.space |= {"e": {"values": [0, 1, 2, 4, 8, 16]}, "f": {"values": [0.0, 0.25, 0.5, 0.75, 1.0]}}
        else:
            unit = {"min": 0.0, "max": 1.0, "int": False, "log": False}
            self.space = {f"x{i}": unit for i in range(10 if self._family == "crossing" else 40)}
        self._aims = {name: rng.uniform(0.15, 0.85) for name in self.space}
        self._drifts = {name: rng.gauss(0, 0.1) for name in self.space}
        weights = [8 * 0.6**i for i in range(10 if self._family == "crossing" else 6)]
        self._weights = dict(zip(rng.sample(list(self.space), len(weights)), weights, strict=True))
        self._effects = {
            v: rng.expovariate(3) for k in "abcd" for v in self.space.get(k, {}).get("values", ())
        }

    def score(self, config, budget):
        if self._family != "noisy":
            return self._curve(config, budget / self.max_budget)
        examples, chance = random.Random(f"{self.name} {sorted(config.items())}"), self.truth(config)
        return sum(examples.random() < chance for _ in range(budget)) / budget

    def truth(self, config):
        """The score at the full budget, without noise."""
        if self._family != "noisy":
            return self._curve(config, 1.0)
        odds = 2.5 - sum(self._effects[config[k]] for k in "abcd")
        for name in "ef":
            values = self.space[name]["values"]
            odds -= 3 * (values.index(config[name]) / (len(values) - 1) - self._aims[name]) ** 2
        return 1 / (1 + math.exp(-odds))

    def score_range(self):
        rng = random.Random(0)
        configs = [at_units(self.space, {k: rng.random() for k in self.space}) for _ in range(60_000)]
        scores = [score for config in configs if (score := self.truth(config)) is not None]
        best = max(scores) if self._family == "noisy" else self.truth(self._aims)
        return {"median": statistics.median(scores), "best": best}

    def _curve(self, config, share):
        """At a ninth of the budget, the best value of each parameter is off by its drift."""
        early = -math.log(share, 9)
        misses = [config[k] - self._aims[k] - early * self._drifts[k] for k in self._weights]
        bowl = sum(w * miss**2 for w, miss in zip(self._weights.values(), misses, strict=True))
        loss = (1 + early) * (0.5 + math.sqrt(bowl + 0.01) + 2 * (misses[0] + misses[1]) ** 2)
        if self._family == "sparse":
            return -loss
        first, second, *_ = (config[k] - self._aims[k] for k in self._weights)
        return None if second > 0.12 else -loss * math.exp(30 * max(0.0, first - 0.2))
