"""Checkpoints in format 2. Every later release must open and resume them: never rewrite them."""

import json
import re
import typing
from collections import defaultdict

import msgspec
import pytest
from support.format_2 import LITERALS, SAMPLES, copied, journal, resumer
from support.journal import records

import halve
from halve._journal.header import Header
from halve._journal.records import Line, StoredPlan, StoredRace
from halve._journal.stored_space import StoredNode

# Evaluations, failures, the best trial and score, the reason for stopping, and the cost.
PINNED = {
    "auto": (12, 0, (4, 3.2058862708611047), "interrupted", 0.0),
    "steps": (11, 0, (1, 2.7257349561277504), "max_cost", 7.0),
    "front": (14, 0, (10, 8.0), "target", 0.0),
    "failures": (11, 2, (7, 1.9632333684125576), "max_time", 0.0),
    "race": (3, 0, (0, 2.375), None, 6.75),
    "reused": (5, 0, (1, 2.7777777777777777), "interrupted", 1.25),
    "aggregate": (4, 0, (0, 6.0), "interrupted", 1.5),
    "confirmed": (4, 0, (2, 6.0), None, 0.0),
    "confirmation": (2, 0, (2, 6.0), "interrupted", 0.0),
    "command": (3, 0, (0, 41.0), "interrupted", 0.0),
    "sweep_file": (5, 0, (1, 3.0), "interrupted", 0.0),
    "secrets": (2, 0, (1, 0.8234108806616164), "max_time", 0.0),
    "clauses": (2, 0, (0, 0.6562437765500364), "interrupted", 0.0),
}


def load(name):
    return halve.load(journal(name, SAMPLES))


def scores(result):
    return [(e.trial_id, e.bracket, e.round, e.budget, e.point, e.score) for e in result.evaluations]


def unused_keys(record, objects):
    """Those that none of the objects has, or has only at its default."""
    return {
        field.encode_name
        for field in msgspec.structs.fields(record)
        if all(each.get(field.encode_name, default(field)) == default(field) for each in objects)
    }


def default(field):
    return field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()


def test_the_samples_hold_every_line_type_and_every_key():
    headers, lines = [], defaultdict(list)
    for name in PINNED:
        header, *rest = records(journal(name, SAMPLES))
        headers.append(header)
        for line in rest:
            lines[line["type"]].append(line)
    assert {(header["halve"], header["format"]) for header in headers} == {("checkpoint", 2)}
    found = {
        Header: headers,
        StoredPlan: [header["plan"] for header in headers],
        StoredRace: [header["race"] for header in headers if header["race"]],
        StoredNode: [node for header in headers for node in header["space"]],
    }
    kinds = [typing.get_origin(kind) or kind for kind in typing.get_args(Line)]
    assert lines.keys() == {kind.__struct_config__.tag for kind in kinds}
    found |= {kind: lines[kind.__struct_config__.tag] for kind in kinds}
    unused = {record: keys for record, objects in found.items() if (keys := unused_keys(record, objects))}
    assert unused == {Header: {"halve", "format"}}

    manual = (SAMPLES.parents[2] / "docs" / "checkpoint-format.md").read_text()
    names = {field.encode_name for record in found for field in msgspec.structs.fields(record)}
    assert {*names, *lines} <= set(re.findall(r"`(\w+)`", manual))


def test_every_sample_is_pinned_and_holds_no_path():
    assert set(SAMPLES.glob("*.jsonl")) == {journal(name, SAMPLES) for name in PINNED}
    for name in PINNED:
        assert not re.search(r"/\w+/", json.dumps(records(journal(name, SAMPLES))))


@pytest.mark.parametrize("name", PINNED)
def test_a_sample_loads(name):
    result = load(name)
    n_failed = sum(e.score is None for e in result.evaluations)
    best = result.best and (result.best.trial_id, result.best.score)
    assert (len(result.evaluations), n_failed, best, result.stop_reason, result.cost) == PINNED[name]
    assert result.finished == (result.stop_reason is None)


def test_what_only_some_samples_hold_loads_too():
    assert load("auto").evaluations[0].config == {"x": 0.5, "opt": {"kind": "adam"}, "scaler": "z"}
    assert repr(load("steps").best.curve) == "((1, 1.7257349561277502), (2, 2.7257349561277504))"
    assert [e.config["n"] for e in load("front").front] == [4]
    assert load("confirmed").best.metrics == {"literals": [*LITERALS[:-2], "max", None]}
    assert load("secrets").best.config["password"] == "[redacted option 1]"
    race, reused = load("race"), load("reused")
    assert [row.index for row in race.examples(race.best) if row.error] == [5]
    assert (race.confidence, reused.confidence, reused.reused) == (1.0, 0.5767591402372295, 15)


@pytest.mark.parametrize("name", PINNED)
def test_a_sample_resumes_to_the_right_result(name, tmp_path):
    folder = copied(tmp_path)
    result = resumer(name, folder)()
    loaded = halve.load(journal(name, folder))
    assert result.finished and (scores(result), result.cost) == (scores(loaded), loaded.cost)
    if name != "confirmation":  # whose evaluations are means
        kept = {(e.trial_id, e.budget, e.point, e.score, e.finished) for e in result.evaluations}
        old = [e for e in load(name).evaluations if e.score is not None]
        assert all((e.trial_id, e.budget, e.point, e.score, e.finished) in kept for e in old)

    # `Plan.auto` may choose otherwise in a later release, so those two are checked by what must hold.
    if name == "auto":
        assert all(e.score == e.config["x"] * e.budget for e in result.evaluations)
        assert all(e.metrics["from"] for e in result.evaluations if e.round), "saved state was not picked up"
        assert 40 + 8 - 4 < result.plan.total_budget(incremental=True) <= 40 + 8
        assert (result.best_dir / "epochs").read_text() == "4"
    elif name == "front":
        assert {e.config["n"] for e in result.evaluations} == set(range(1, 15))
        assert all(e.score == e.config["n"] % 5 + e.budget for e in result.evaluations)
        assert result.best.config == {"n": 4}
    else:
        journal(name, folder).unlink()
        assert scores(result) == scores(resumer(name, folder)())
