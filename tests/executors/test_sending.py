"""What of a script reaches a worker, and what is said of the rest."""

import functools
import subprocess
import sys
import threading

import pytest
from attrs import evolve
from support.scripts import output_of
from support.training import sweep

import halve
from halve import Plan
from halve.executors import Processes
from halve.executors._payload import pack, unpack


def test_a_scripts_client_is_refused_by_name_and_the_way_on_works(tmp_path):
    source = """
        import functools, httpx
        client = httpx.Client(base_url="http://127.0.0.1:9", trust_env=False)

        @functools.cache
        def own_client():
            return httpx.Client(base_url="http://127.0.0.1:9", trust_env=False)

        def port():
            return client.base_url.port

        try:
            sweep(lambda config: port(), executor=Processes())
        except halve.DefinitionError as error:
            print(error)
        own_client()  # one that the script has made stays behind
        print(sweep(lambda config: own_client().base_url.port, executor=Processes()).run_sync().best.score)
    """
    refusal, score = output_of(tmp_path, source).splitlines()
    assert refusal.startswith("'client', which port() uses, can't be sent")
    assert "functools.cache" in refusal
    assert score == "9.0"


def test_a_bound_argument_that_cannot_be_sent_is_named():
    objective = functools.partial(lambda config, guard: 1.0, guard=threading.Lock())
    with pytest.raises(halve.DefinitionError, match="the objective's argument 'guard' can't be sent"):
        sweep(objective, Plan.flat(1), executor=Processes())


def test_a_class_may_have_a_cached_property():
    class Data:
        @functools.cached_property
        def rows(self):
            return [1]

    data = unpack(
        pack(evolve(sweep(lambda config: 0, Plan.flat(1))._setup.objective, function=Data))
    ).function()
    assert data.rows == [1] and data.rows is data.rows


def test_a_number_of_workers_is_pointed_to_concurrency():
    with pytest.raises(halve.DefinitionError, match="the Sweep's concurrency"):
        Processes(4)


@pytest.mark.parametrize("executor", ["None", "halve.executors.Processes()"])
def test_annotations_may_name_what_is_not_imported(executor, tmp_path):
    (tmp_path / "tune.py").write_text(f"""
import dataclasses, functools, halve

@dataclasses.dataclass
class Scale:
    factor: Missing = 2

    @functools.cached_property
    def doubled(self) -> Missing:
        return 2 * self.factor

def train(scale: Missing, config: Missing, budget: Missing) -> Missing:
    return scale.doubled * config["own"].factor

def listen(event: Missing): ...

space = {{"own": halve.Choice({{"a": Scale(3)}})}}
options = dict(direction="maximize", checkpoint="run.jsonl", listeners=[listen], executor={executor})
sweep = halve.Sweep(functools.partial(train, Scale()), space, halve.Plan.flat(1), **options)
print(sweep.run_sync().best.score)
""")
    done = subprocess.run([sys.executable, "tune.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("12.0\n", "")
