"""A stand-in for a training loop, whose score tells exactly which epochs went into its weights."""

import halve

SPACE = {"x": halve.Float(0, 1)}


def sweep(objective, plan=None, **options):
    options.setdefault("sampler", halve.samplers.Random())
    plan = halve.Plan.hyperband(9) if plan is None else plan
    return halve.Sweep(objective, SPACE, plan, direction="maximize", **options)


def from_scratch(config, budget):
    return config["x"] + sum(range(1, budget + 1))


def continuing(config, budget, trial):
    weights = int((trial.load_dir / "deep/weights").read_text()) if trial.load_dir else 0
    weights += sum(range(trial.previous_budget + 1, budget + 1))
    (trial.save_dir / "deep").mkdir()
    (trial.save_dir / "deep/weights").write_text(str(weights))
    return {"score": config["x"] + weights, "epochs": budget - trial.previous_budget}


def epochs(result):
    return sum(e.metrics["epochs"] for e in result.evaluations)


def folders(result):
    return sorted(result.state_dir.iterdir()) if result.state_dir.exists() else []
