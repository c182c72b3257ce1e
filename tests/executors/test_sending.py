"""What of a script reaches a worker, and what is said of the rest."""

import functools
import sys
import threading
import types

import pytest
from support.scripts import output_of
from support.training import SPACE, sweep

import halve
from halve import Plan
from halve._calls.task import Task
from halve.executors import Processes
from halve.executors._parcel import pack, unpack


def test_each_worker_makes_the_scripts_client_anew(tmp_path):
    source = """
        import httpx
        print("started")
        URL = sys.argv[1]
        client = httpx.AsyncClient(
            base_url=URL, trust_env=False
        )

        async def objective(config):
            return {"score": 1, "url": str(client.base_url), "is_open": not client.is_closed}

        print(*sweep(objective, executor=Processes()).run_sync().best.metrics.values())
    """
    assert output_of(tmp_path, source, "http://127.0.0.1:9") == "started\nhttp://127.0.0.1:9 True\n"


SCRIPT = """
import threading
class Client:
    def __init__(self, url):
        self.url, self.lock = url, threading.Lock()
    def close(self): pass
url = "first"
{made}
def ask():
    return [client.url for _ in range(1)]
def objective(config):
    return ask()
{later}
"""


@pytest.fixture
def sent(tmp_path, monkeypatch):
    """A script's objective, as a worker gets it."""

    def send(made="client = Client(url)", later=""):
        module, path = types.ModuleType("__main__"), tmp_path / "tune.py"
        module.__file__ = str(path)
        path.write_text(SCRIPT.format(made=made, later=later), "utf-8-sig")
        monkeypatch.setitem(sys.modules, "__main__", module)
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
        return unpack(pack(Task(module.objective, None, SPACE, None))).function

    return send


@pytest.mark.parametrize(
    "parts",
    [
        {"made": "client: Client = Client(url)"},
        {"made": "if __name__ == '__main__':\n    client = Client(url)"},
        {"made": "inner = Client(url)\nclient = Client(inner.url)"},
        {"later": "client.close()"},
    ],
)
def test_a_client_is_made_by_the_line_that_made_it(sent, parts):
    assert sent(**parts)({}) == ["first"]


@pytest.mark.parametrize(
    ("later", "told"),
    [
        ("client.url = 'second'", "line 13 may have changed"),
        ("def set_up(): vars(client).update(url='second')\nset_up()", "line 13 may have changed"),
        ("url = 'second'", r"'client', which ask\(\) uses"),
        ("client = Client('second')", r"'client', which ask\(\) uses"),
    ],
)
def test_a_client_that_might_come_out_otherwise_is_refused(sent, later, told):
    with pytest.raises(halve.DefinitionError, match=told):
        sent(later=later)


def test_a_file_is_never_opened_again(sent):
    with pytest.raises(halve.DefinitionError, match=r"'client', which ask\(\) uses"):
        sent(made="client = open(__file__ + '.log', 'w')", later="client.close()")


def test_a_bound_argument_that_cannot_be_sent_is_named():
    objective = functools.partial(lambda config, guard: 1.0, guard=threading.Lock())
    with pytest.raises(halve.DefinitionError, match="the objective's argument 'guard' can't be sent"):
        sweep(objective, Plan.flat(1), executor=Processes())


def test_a_class_may_have_a_cached_property():
    class Data:
        @functools.cached_property
        def rows(self):
            return [1]

    data = unpack(pack(Task(Data, None, SPACE, None))).function()
    assert data.rows == [1] and data.rows is data.rows


def test_a_number_of_workers_is_pointed_to_concurrency():
    with pytest.raises(halve.DefinitionError, match="the Sweep's concurrency"):
        Processes(4)
