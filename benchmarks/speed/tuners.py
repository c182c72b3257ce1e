"""The same job for each tuner: an instant objective, 8 parameters and a random sampler.

    python tuners.py TUNER ACTION N [JOURNAL]

prints the CPU seconds, wall seconds and bytes of memory that one action took. `peers.py` drives it.
"""

import gc
import json
import sys
import time

import psutil

FLOATS = {
    "lr": (1e-5, 1e-1, True),
    "decay": (1e-6, 1e-2, True),
    "dropout": (0, 1, False),
    "beta": (0, 1, False),
}
INTS = {"layers": (1, 8), "units": (16, 1024)}
CHOICES = {"activation": ["relu", "tanh", "gelu"], "optimizer": ["adam", "sgd"]}

SPACE = (
    {name: {"min": low, "max": high, "log": log} for name, (low, high, log) in FLOATS.items()}
    | {name: {"min": low, "max": high, "int": True} for name, (low, high) in INTS.items()}
    | {name: {"values": values} for name, values in CHOICES.items()}
)


def plain(config):
    return config["dropout"]


async def coroutine(config):
    return config["dropout"]


def suggesting(trial):
    config = {
        name: trial.suggest_float(name, low, high, log=log) for name, (low, high, log) in FLOATS.items()
    }
    config |= {name: trial.suggest_int(name, low, high) for name, (low, high) in INTS.items()}
    config |= {name: trial.suggest_categorical(name, values) for name, values in CHOICES.items()}
    return plain(config)


class Halve:
    objective, is_random = staticmethod(coroutine), True

    def sweep(self, plan, journal):
        import halve

        sampler = halve.samplers.Random() if self.is_random else None
        return halve.Sweep(
            self.objective, SPACE, plan, direction="maximize", sampler=sampler, checkpoint=journal
        )

    def run(self, n, journal):
        import halve

        return self.sweep(halve.Plan.flat(n), journal).run_sync()

    def open(self, n, journal):
        import halve

        return halve.load(journal).best

    def resume(self, n, journal):
        """Up to the end of the first new evaluation, on a copy."""
        import shutil

        import halve

        copy = shutil.copy(journal, f"{journal}.copy")
        return self.sweep(halve.Plan.flat(n) + halve.Plan.flat(1), copy).run_sync().best


class HalveThreads(Halve):
    objective = staticmethod(plain)


class HalveDefault(Halve):
    is_random = False


class Optuna:
    def library(self):
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        return optuna

    def storage(self, journal):
        from optuna.storages.journal import JournalFileBackend, JournalStorage

        return JournalStorage(JournalFileBackend(journal))

    def run(self, n, journal):
        library, storage = self.library(), journal and self.storage(journal)
        sampler = library.samplers.RandomSampler(seed=0)
        study = library.create_study(study_name="s", storage=storage, sampler=sampler, direction="maximize")
        study.optimize(suggesting, n_trials=n)
        return study

    def open(self, n, journal):
        return self.library().load_study(study_name="s", storage=self.storage(journal)).best_trial


class Rustuna(Optuna):
    def library(self):
        import rustuna

        return rustuna

    def storage(self, journal):
        return self.library().storages.JournalFileStorage(journal)


class Butchc:
    def run(self, n, journal):
        from butchc import BUTChC_optimize

        return BUTChC_optimize(SPACE, plain, budget=n, seed=0, verbose=False, n_warmup=n)


TUNERS = {kind.__name__: kind() for kind in (Halve, HalveThreads, HalveDefault, Optuna, Rustuna, Butchc)}


def measure(name, action, n, journal=None):
    tuner, small = TUNERS[name], journal and f"{journal}.{action}.{time.time_ns()}"
    tuner.run(40, small)  # imports are measured on their own
    if action != "run":
        getattr(tuner, action)(40, small)
    gc.collect()
    memory, wall, cpu = psutil.Process().memory_info().rss, time.perf_counter(), time.process_time()
    _kept = getattr(tuner, action)(int(n), journal)
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    return {"cpu": cpu, "wall": wall, "memory": psutil.Process().memory_info().rss - memory}


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:])))
