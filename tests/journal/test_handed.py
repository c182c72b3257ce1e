"""Labelled objects, and the arguments of samplers and iterations, are compared by value."""

import dataclasses
import functools
import random
import re
import threading
import time

import attrs
import numpy as np
import pytest
from scipy import stats
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from halve import CheckpointError, Choice, Int, Plan, Sweep
from halve.iteration import SuccessiveHalving


class Client:
    def __init__(self, model, api_key="first"):
        self.title = model.upper()
        self.api_key = api_key
        self.made = time.time()
        self.lock = threading.Lock()
        self.calls = 0

    def call(self):
        self.calls += 1


class Sized:
    def __init__(self, k):
        self.size = "small"
        if k > 1:
            self.size = "large"


@dataclasses.dataclass
class Listed:
    among: list
    calls: int = 0
    seen: list = dataclasses.field(default_factory=list)
    learns = False

    def propose(self, request):
        self.calls += 1
        self.seen.append(request.trial_id)
        return {"x": self.among[request.trial_id]}


@attrs.define
class Weighted:
    weights: np.ndarray
    learns = False

    def propose(self, request):
        return {"x": int(self.weights[request.trial_id])}


class Queued:
    learns = False

    def __init__(self, values):
        self._queue = list(values)
        self._random = random.Random()
        self._made = time.time()

    def propose(self, request):
        self._random.random()
        return {"x": self._queue.pop()}


class Tuned(SuccessiveHalving):
    def __init__(self, *args, weights):
        super().__init__(*args)


@pytest.fixture
def run(tmp_path):
    def run(option=None, **options):
        def objective(config):
            if isinstance(config["m"], Client):
                config["m"].call()
            return config["x"]

        space = {"x": Int(0, 9), "m": Choice({"a": option})}
        sweep = Sweep(
            objective, space, Plan.flat(2), direction="maximize", checkpoint=tmp_path / "r", **options
        )
        return sweep.run_sync()

    return run


@pytest.mark.parametrize(
    "make",
    [
        lambda k: SVC(C=k),
        lambda k: make_pipeline(SVC(C=k)),
        lambda k: np.arange(3) * k,
        lambda k: {"model": [SVC(C=k)]},
        lambda k: functools.partial(max, k),
        lambda k: stats.norm(k),
        lambda k: re.compile("a" * k),
        lambda k: Client("a" * k),
        lambda k: Listed([np.ones(k)]),
        lambda k: Sized(k),
    ],
)
def test_a_labelled_object_is_compared_by_value(run, make):
    option = make(1)
    assert run(option).best.score == run(option).best.score == run(make(1)).best.score
    with pytest.raises(CheckpointError, match="the option 'a' of m changed"):
        run(make(2), accept_changes=True)


def test_a_labelled_network_counts_by_its_layers_and_not_by_its_random_weights(run):
    nn = pytest.importorskip("torch.nn")
    run(nn.Sequential(nn.Linear(2, 3)))
    run(nn.Sequential(nn.Linear(2, 3)))
    with pytest.raises(CheckpointError, match="the option 'a' of m changed"):
        run(nn.Sequential(nn.Linear(2, 4)))


@pytest.mark.parametrize("changed", [(2, 1), (1, 2)])
def test_a_labelled_layer_counts_by_what_it_was_given(run, changed):
    torch = pytest.importorskip("torch")

    class Scaled(torch.nn.Module):
        def __init__(self, k, weight):
            super().__init__()
            self.scale = k
            self.loss = torch.nn.CrossEntropyLoss(torch.ones(2) * weight)

    run(Scaled(1, 1))
    run(Scaled(1, 1).eval())
    with pytest.raises(CheckpointError, match="the option 'a' of m changed"):
        run(Scaled(*changed))


def test_a_labelled_client_may_get_a_new_key(run):
    openai = pytest.importorskip("openai")
    for key in ("first", "second"):
        assert run([Client("a", key), openai.OpenAI(api_key=key, base_url="http://127.0.0.1:1")]).finished


@pytest.mark.parametrize("kind", [Listed, Queued, lambda values: Weighted(np.array(values))])
def test_a_samplers_arguments_count_but_not_its_working_state(run, kind):
    sampler = kind([1, 2])
    for same in (sampler, sampler, kind([1, 2])):
        assert run(sampler=same).best.score == 2
    with pytest.raises(CheckpointError, match="sampler"):
        run(sampler=kind([8, 9]), accept_changes=True)


def test_an_iterations_arguments_count(run):
    for _ in range(2):
        run(iteration=functools.partial(Tuned, weights=np.ones(2)))
    with pytest.raises(CheckpointError, match="the iteration's weights changed"):
        run(iteration=functools.partial(Tuned, weights=np.zeros(2)))
