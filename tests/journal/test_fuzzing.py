"""The samples of format 2, with a value, a byte or a line changed. HALVE_SCENARIOS sets how many."""

import contextlib
import csv
import gc
import json
import math
import os
import random
import re
import shutil
from collections import Counter

import pytest
from support.format_2 import SAMPLES, copied, journal, resumer

import halve
from halve._cli import reading

JOURNALS = int(os.environ.get("HALVE_SCENARIOS", 300))
LEAST = 25  # of each sample
SHARES = dict.fromkeys(("steps", "failures", "front", "race", "reused", "aggregate", "confirmation"), 10)
SHARES |= {"command": 10, "sweep_file": 10, "clauses": 10}
SHARES |= {"auto": 5, "secrets": 2}  # the default sampler and the digests of secrets are costly
JUNK = [
    None,
    True,
    -1,
    0,
    1,
    2,
    10**30,
    1e308,
    0.5,
    "",
    "../x",
    [],
    [[]],
    [1, 1],
    {},
    {"tuple": 1},
    {"name": "os.abort"},
]


def mutated(value, rng):
    if not value or not isinstance(value, dict | list) or rng.random() < 0.1:
        return rng.choice(JUNK)
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.15:
        del value[key]
    else:
        value[key] = mutated(value[key], rng)
    return value


def spoilt(lines, rng):
    """Each type of line is as likely as another to be changed, and the header is more so."""
    lines = lines[: max(2, len(lines) - rng.randrange(3))]
    types = [json.loads(line).get("type") for line in lines]
    chosen = rng.choice([None, *dict.fromkeys(types)])
    index = rng.choice([index for index, each in enumerate(types) if each == chosen])
    line = lines[index]
    match rng.choice(["value", "value", "value", "value", "byte", "line"]):
        case "value":
            lines[index] = json.dumps(mutated(json.loads(line), rng)).encode()
        case "byte":
            at = rng.randrange(len(line))
            lines[index] = line[:at] + rng.randbytes(rng.randrange(3)) + line[at + 1 :]
        case "line":  # lost, repeated, or replaced by another
            lines[index : index + 1] = rng.choice([[], [line, line], [rng.choice(lines)]])
    return b"\n".join(lines) + b"\n"


def check_shown(path, capsys):
    """Whatever loads can be shown, and every view gives the same account of it."""
    result = halve.load(path)
    rows = [(e.trial_id, e.budget, e.score) for e in result.evaluations]
    assert str(result).startswith("Result")
    reading.status(path, watch=False, as_json=False)
    assert ("Best score" in capsys.readouterr().out) == (result.best is not None)
    reading.status(path, watch=False, as_json=True)
    status = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert (status["evaluations"], status["cost"]) == (len(rows), result.cost)

    reading.export(path, output := path.with_name("out.json"), by_example=False)
    exported = json.loads(output.read_text(), parse_constant=pytest.fail)
    assert [(row["trial_id"], row["budget"], row["score"]) for row in exported] == rows
    reading.export(path, output := path.with_name("out.csv"), by_example=False)
    with output.open(newline="") as file:
        assert [int(row["trial_id"]) for row in csv.DictReader(file)] == [row[0] for row in rows]
    if result.calls is not None:
        reading.export(path, output, by_example=True)
    capsys.readouterr()


def check_resumed(path, resume):
    content = path.read_bytes()
    try:
        result = resume()
    except halve.CheckpointError:
        assert path.read_bytes() == content
        return "refused"
    loaded = halve.load(path)
    assert result.finished and loaded.finished
    assert [(e.point, e.score) for e in loaded.evaluations] == [
        (e.point, e.score) for e in result.evaluations
    ]
    return "resumed"


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    monkeypatch.setattr(gc, "set_threshold", lambda threshold: None)  # the commands would leave it changed


@pytest.mark.usefixtures("quick")
@pytest.mark.parametrize("name", SHARES)
def test_a_fuzzed_journal_gives_a_result_or_our_own_error(name, tmp_path, capsys):
    folder = copied(tmp_path)
    path, resume, met = journal(name, folder), resumer(name, folder), Counter()
    content = path.read_bytes()
    lines = content[: content.rindex(b"\n")].splitlines()
    for seed in range(max(LEAST, math.ceil(JOURNALS * SHARES[name] / sum(SHARES.values())))):
        path.write_bytes(spoilt(lines, random.Random(f"{name} {seed}")))
        if (state := SAMPLES / f"{name}.jsonl.state").exists():
            shutil.copytree(state, folder / state.name, dirs_exist_ok=True)
        try:
            with contextlib.suppress(halve.CheckpointError):
                check_shown(path, capsys)
                met["shown"] += 1
            met[check_resumed(path, resume)] += 1
        except halve.SweepAborted:
            met["aborted"] += 1
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    assert met["refused"] and met["shown"] and met["resumed"]


@pytest.mark.usefixtures("quick")
@pytest.mark.parametrize(
    ("name", "pattern", "replacement"),
    [
        pytest.param("reused", rb'{"type":"examples".*\n', b"", id="no examples line"),
        pytest.param("sweep_file", rb'"slot":2,"trial":2', b'"slot":2,"trial":1', id="a budget twice"),
    ],
)
def test_damage_that_loads_can_be_shown(name, pattern, replacement, checkpoint, capsys):
    content, n_changes = re.subn(pattern, replacement, journal(name, SAMPLES).read_bytes())
    assert n_changes == 1
    checkpoint.write_bytes(content)
    check_shown(checkpoint, capsys)
