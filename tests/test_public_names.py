"""The public names are a contract: adding to these lists is a decision, and removing from them a break."""

import importlib
import inspect
import subprocess
import sys

import pytest

import halve

PUBLIC = {
    "halve": """
        Bracket Branch CheckpointError Choice Command DefinitionError Eliminated Evaluation Float HalveError
        Int Job Limits Plan Result Retry Round Scheduler SpaceError Sweep SweepAborted Trial current_trial
        hyperband_brackets load over_examples promote_top_k prune random_search_configs
        successive_halving_schedule
    """,
    "halve.callbacks": "Keras LightGBM Lightning Transformers XGBoost",
    "halve.events": """
        BracketFinished EvaluationFinished EvaluationStarted Event Retrying Spent StepReported SweepFinished
        SweepStarted TrialEliminated TrialPromoted
    """,
    "halve.executors": "Dask Processes",
    "halve.interop": """
        UnsupportedSpace from_configspace from_optuna from_records read_hpbandster to_configspace
    """,
    "halve.iteration": """
        BaseIteration Datum Run Status SuccessiveHalving SuccessiveResampling WarmStartIteration
    """,
    "halve.report": """
        FailureGroup RankCorrelation failures figures first_round_verdict importance rank_correlations write
    """,
    "halve.samplers": "Grid LatinHypercube Pending Random Request Sampler Tree",
    "halve.sklearn": "HyperbandSearchCV SuccessiveHalvingSearchCV",
    "halve.trackers": "MLflow TensorBoard",
}


@pytest.mark.parametrize("name", PUBLIC)
def test_the_public_names(name):
    module = importlib.import_module(name)
    assert sorted(module.__all__) == PUBLIC[name].split()
    assert all(hasattr(module, public) for public in module.__all__)


def test_heavy_imports_wait_for_first_use():
    code = """if True:
        import sys, halve
        plan, sampler = halve.Plan.flat(2), halve.samplers.Random()
        halve.Sweep(lambda config: 1, {"x": [1, 2]}, plan, direction="maximize", sampler=sampler).run_sync()
        print(*{"numpy", "scipy", "rich", "structlog", "pandas", "cloudpickle"} & set(sys.modules))
    """
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_every_public_signature_can_be_read():
    """Annotations are evaluated only now, and some name what is imported only for the type checker."""
    modules = [halve, halve.executors, halve.interop, halve.report, halve.samplers, halve.trackers]
    found = [getattr(module, name) for module in modules for name in module.__all__]
    methods = [
        m for kind in found if inspect.isclass(kind) for _, m in inspect.getmembers(kind, inspect.isfunction)
    ]
    functions = [
        *filter(inspect.isfunction, found),
        *(m for m in methods if m.__name__[0] != "_" or m.__name__ == "__init__"),
    ]
    assert len(list(map(inspect.signature, functions))) > 60
