"""Reads a checkpoint as plain JSON, so that a check does not rest on halve's own reader."""

import json
from itertools import takewhile


def records(path):
    """The header and the later lines, without a torn last one."""
    lines = path.read_bytes().splitlines(keepends=True) if path.exists() else []
    return [json.loads(line) for line in lines if line.endswith(b"\n")]


def standing_results(lines):
    """Each slot's first result that has not been voided, in the order in which they were written."""
    results = {}
    for line in lines[1:]:
        if line["type"] == "result":
            results.setdefault(line["slot"], line)
        elif line["type"] in ("void", "start"):
            for slot in line.get("slots") or line.get("voided", ()):
                del results[slot]
    return list(results.values())


def answered_calls(lines):
    """The point, and the example's place in the user's list, of each call that gave a score of its own."""
    indices, calls = {}, []
    for line in lines[1:]:
        if line["type"] == "examples":
            indices.update(enumerate(line["indices"], line["first"]))
        elif line["type"] == "call" and "error" not in line:
            calls.append((tuple(line["config"]), indices[line["example"]]))
    return calls


def settled_results(lines):
    """Those before the first failure that is still provisional, which a resume would void."""
    latest = {line["slot"]: line for line in lines[1:] if line["type"] == "result"}
    return list(takewhile(lambda line: "provisional" not in latest[line["slot"]], standing_results(lines)))
