"""What format 1 derives from a definition. Release 0.1.0 gave these values: never change them."""

import dataclasses
import json
import shutil
from pathlib import Path

import pytest
import sklearn
from sklearn.datasets import load_iris
from sklearn.tree import DecisionTreeClassifier

import halve
from halve import CheckpointError, Choice, Float, Plan, Sweep
from halve.samplers import Random
from halve.sklearn import HyperbandSearchCV

SAMPLES = Path(__file__).with_name("format_1")
MADE_UP_KEY = "sk-1aB7" + "xY3" * 9


@dataclasses.dataclass
class Near:
    centre: float
    among: list
    learns = False

    def propose(self, request):
        return {"x": self.centre + request.rng().random() / 10}


def score(config):
    return config["x"]


def labelled(checkpoint, prompt="Be brief.", key=MADE_UP_KEY):
    """Format 1 leaves objects, and whatever it took for a secret, out of a label's digest."""
    space = {
        "x": Float(0, 1),
        "prompt": Choice({"plain": prompt, "curl": 'curl -H "Authorization: Bearer YOUR_API_KEY"'}),
        "api_key": Choice({"main": key}),
        "dataset_key": Choice({"id": "550e8400-e29b-41d4-a716-446655440000"}),
        "dsn": Choice({"db": "host=db user=u password=Tr0ub4dor3x"}),
        "thing": Choice({"object": object(), "pair": (1, 2.0), "function": max}),
        "db_pass": "not-a-real-one-1",
    }
    return Sweep(score, space, Plan.flat(3), direction="maximize", sampler=Random(), checkpoint=checkpoint)


def warmed(checkpoint, n_earlier=3):
    space = {"x": Float(0, 1)}
    earlier = Sweep(score, space, Plan.flat(n_earlier), direction="maximize", sampler=Random()).run_sync()
    options = {"sampler": Near(0.5, [1, 2]), "warm_start": earlier, "checkpoint": checkpoint}
    return Sweep(score, space, Plan.flat(3), direction="maximize", **options)


def search(checkpoint):
    tree = DecisionTreeClassifier(random_state=0)
    return HyperbandSearchCV(tree, {"max_depth": [1, 2, 3]}, cv=2, checkpoint=checkpoint)


@pytest.fixture
def samples(tmp_path):
    return shutil.copytree(SAMPLES, tmp_path / "samples")


def times(result):
    return [e.finished for e in result.evaluations]


@pytest.mark.parametrize("make", [labelled, warmed])
def test_the_digests_of_an_unchanged_sweep_match(samples, make):
    path = samples / f"{make.__name__}.jsonl"
    recorded = times(halve.load(path))
    assert times(make(path).run_sync()) == times(make(path).run_sync()) == recorded


def test_a_labelled_key_may_be_replaced(samples):
    assert labelled(samples / "labelled.jsonl", key=MADE_UP_KEY + "z").run_sync().finished


def test_the_digests_of_a_changed_sweep_do_not(samples):
    with pytest.raises(CheckpointError, match="prompt"):
        labelled(samples / "labelled.jsonl", prompt="Be thorough.").run_sync()
    with pytest.raises(CheckpointError, match="warm_start"):
        warmed(samples / "warmed.jsonl", n_earlier=4).run_sync()


@pytest.mark.skipif(
    not sklearn.__version__.startswith("1.9."), reason="the digest covers its scorer's fields"
)
@pytest.mark.parametrize("target", ["search.jsonl", "searches"])
def test_a_scikit_learn_search_finds_its_fits(samples, target, monkeypatch):
    monkeypatch.setattr(DecisionTreeClassifier, "_fit", lambda *_, **__: pytest.fail("it fitted again"))
    resumed = search(samples / target).set_params(refit=False).fit(*load_iris(return_X_y=True))
    assert resumed.best_score_ == pytest.approx(0.9533333333333334)


def test_the_shuffle_and_the_fingerprint_of_examples():
    objective = halve.over_examples(lambda config, example: 0, [{"y": y} for y in range(9)])
    objective = objective.shuffled(by_content=False)
    header = json.loads((SAMPLES / "examples.jsonl").read_text().partition("\n")[0])
    assert [example["y"] for example in objective.examples] == [4, 7, 3, 1, 0, 8, 6, 2, 5]
    assert objective.fingerprint == header["examples"]


def test_slot_numbers_and_seeds():
    def objective(config, budget, trial):
        return {"score": -trial.id, "seed": trial.seed}

    plan = Plan.of([(3, 1), (2, 3), (1, 9)], [(2, 3), (1, 9)])
    result = Sweep(objective, {"x": Float(0, 1)}, plan, direction="maximize", seed=7).run_sync()
    assert [(e.slot, e.trial_id, e.metrics["seed"]) for e in result.evaluations] == [
        (0, 0, 35166841),
        (1, 1, 110394288),
        (2, 2, 385320377),
        (3, 0, 35166841),
        (4, 1, 110394288),
        (5, 0, 35166841),
        (6, 6, 1956073907),
        (7, 7, 1423442493),
        (8, 6, 1956073907),
    ]
