"""What the space and the objective's client make known, wherever a call runs. Every key here is made up."""

import functools
import types

import pytest

import halve
from halve.executors import Processes
from halve.samplers import Grid

UUID = "0b9d2c1e-7f43-4a6b-9c58-e1d2f3a4b5c6"
SPACE = {
    "db_pass": "hunter2",
    "vendorKey": "7c1e9b40d2a85f36e0b7c4a19d3f6e82",
    "tenant_key": UUID,
    "x": [0, 1],
}
CLIENT = types.SimpleNamespace(api_key="open-sesame-1")


def echo(config):
    said = " ".join([config.pop("db_pass"), config.pop("vendorKey"), CLIENT.api_key])
    if config["x"]:
        raise ValueError(said)
    return {"score": 1, "said": said, "tenant": config["tenant_key"]}


async def echo_later(config):
    return echo(config)


def echo_in_steps(config):
    yield echo(config)


@pytest.mark.parametrize(
    ("objective", "executor"),
    [
        (echo, None),
        (echo_later, None),
        (echo_in_steps, None),
        (lambda config: echo_later(config), None),
        (functools.partial(echo), Processes()),
        (echo_later, Processes()),
    ],
)
def test_errors_metrics_and_columns_lose_them(objective, executor, checkpoint):
    options = {"sampler": Grid(), "executor": executor, "checkpoint": checkpoint}
    result = halve.Sweep(objective, SPACE, halve.Plan.flat(2), direction="maximize", **options).run_sync()
    success, failure = result.evaluations
    assert success.metrics == {"said": "[redacted] [redacted] [redacted]", "tenant": UUID}
    assert failure.error.endswith("ValueError: [redacted] [redacted] [redacted]\n")
    assert result.to_columns() == halve.load(checkpoint).to_columns()
    assert result.to_columns()["db_pass"] == ["[redacted option 0]"] * 2
    assert result.best.config["db_pass"] == "hunter2"


def test_a_key_behind_a_label_stays_out_of_an_abort(checkpoint):
    def objective(config):
        raise ValueError(f"{config.pop('token')} was refused")

    space = {"token": halve.Choice({"main": "abc123"})}
    with pytest.raises(halve.SweepAborted, match=r"\[redacted\] was refused"):
        halve.Sweep(
            objective, space, halve.Plan.flat(1), direction="maximize", checkpoint=checkpoint
        ).run_sync()
    assert "abc123" not in checkpoint.read_text()
