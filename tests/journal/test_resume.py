import codecs
import dataclasses
import enum
import json
import math
import os
import statistics

import attrs
import pytest

import halve
from halve import Branch, CheckpointError, Choice, Float, Int, Plan, SpaceError, Sweep, events
from halve.iteration import SuccessiveResampling
from halve.samplers import Grid, LatinHypercube, Random, Tree

SPACE = {"x": Float(0, 1), "opt": Branch({"a": {"n": Int(1, 9)}, "b": {}})}
PLAN = Plan.of([(4, 1), (2, 3)], [(2, 3)])


async def objective(config, budget):
    return {"score": config["x"] / (config.get("n") != 3), "note": "é\u2028"}


def sweep(checkpoint, function=objective, space=SPACE, plan=PLAN, **options):
    options = {"direction": "maximize", "sampler": Random(), **options}
    return Sweep(function, space, plan, checkpoint=checkpoint, **options)


def counting(calls):
    async def counted(config, budget):
        calls.append(budget)
        return await objective(config, budget)

    return counted


def test_every_line_is_a_strict_json_object(checkpoint):
    sweep(checkpoint, lambda config, budget: {"score": 1, "loss": math.nan}).run_sync()
    for line in checkpoint.read_bytes().splitlines():
        assert isinstance(json.loads(line, parse_constant=pytest.fail), dict)


def test_a_journal_cut_at_any_byte_resumes(checkpoint, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)  # for speed alone
    plan = Plan.of([(2, 1), (1, 3)])
    whole, content = sweep(checkpoint, counting([]), plan=plan).run_sync(), checkpoint.read_bytes()
    for length in range(len(content)):
        checkpoint.write_bytes(content[:length])
        calls = []
        assert sweep(checkpoint, counting(calls), plan=plan).run_sync() == whole == halve.load(checkpoint)
        assert len(calls) == 3 - min(3, max(0, content[: length + 1].count(b"\n") - 1))


@pytest.mark.parametrize("sampler", [Random(), LatinHypercube(), Grid(), Tree(), None], ids=repr)
def test_every_sampler_resumes_to_the_same_history_at_another_concurrency(checkpoint, sampler):
    options = {"plan": Plan.hyperband(9) * 2, "sampler": sampler}
    whole = sweep(checkpoint, concurrency=2, **options).run_sync()
    lines = checkpoint.read_bytes().splitlines(keepends=True)
    for kept in (1, 12, 25, 38):
        checkpoint.write_bytes(b"".join(lines[:kept]))
        assert sweep(checkpoint, concurrency=5, **options).run_sync() == whole


async def test_a_finished_sweep_is_taken_over_and_left_alone(checkpoint):
    first, content = await sweep(checkpoint, counting([])).run(), checkpoint.read_bytes()
    async with sweep(checkpoint, counting(calls := [])).events() as stream:
        started, finished = [event async for event in stream]
    assert (started.resumed, finished.result, calls, checkpoint.read_bytes()) == (8, first, [], content)


@pytest.mark.parametrize("sampler", [Random(), LatinHypercube(), Tree(), None], ids=repr)
def test_appended_brackets_leave_the_earlier_trials_alone(checkpoint, sampler):
    first = sweep(checkpoint, counting([]), sampler=sampler, concurrency=2).run_sync()
    longer = sweep(checkpoint, counting(calls := []), plan=PLAN * 3, sampler=sampler).run_sync()
    assert (longer.evaluations[:8], longer.finished) == (first.evaluations, True)
    unconfirmed = 3 * (first.evaluations[-1].error is not None)  # no call came after it, so it runs again
    assert len(calls) == unconfirmed + sum(3 if e.error else 1 for e in longer.evaluations[8:])
    assert halve.load(checkpoint) == longer
    checkpoint.write_bytes(b"".join(checkpoint.read_bytes().splitlines(keepends=True)[:-9]))
    assert sweep(checkpoint, counting([]), plan=PLAN * 3, sampler=sampler).run_sync() == longer


def test_raising_the_total_budget_appends_to_the_recorded_brackets(checkpoint):
    as_an_older_release_planned = Plan(PLAN.brackets, Plan.auto(3, 16).allowance)
    first = sweep(checkpoint, plan=as_an_older_release_planned).run_sync()
    assert sweep(checkpoint, plan=Plan.auto(3, 16)).run_sync() == first
    longer = sweep(checkpoint, plan=Plan.auto(3, 60)).run_sync()
    assert longer.evaluations[:8] == first.evaluations
    assert 50 < sum(e.budget for e in longer.evaluations) <= 60
    assert sweep(checkpoint, plan=Plan.auto(3, 60)).run_sync() == longer
    with pytest.raises(CheckpointError, match="plan"):
        sweep(checkpoint, plan=Plan.auto(3, 30)).run_sync()


def assert_refused(refused, path, message):
    before = path.read_bytes()
    with pytest.raises(CheckpointError, match=message):
        refused.run_sync()
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"space": SPACE | {"x": Float(0, 2)}}, "x: high was 1.0 and is now 2.0"),
        ({"space": SPACE | {"opt": Branch({"a": {"n": Int(1, 8)}, "b": {}})}}, r"opt\['a'\].n: high"),
        ({"space": SPACE | {"y": 1}}, "now has y"),
        ({"space": {"x": Float(0, 1)}}, "no longer has opt"),
        ({"space": dict(reversed(SPACE.items()))}, "another order"),
        ({"direction": "minimize"}, "direction was 'maximize' and is now 'minimize'"),
        ({"seed": 1}, "seed was 0 and is now 1"),
        ({"sampler": None}, "sampler was Tree.* and is now 'default'"),
        ({"sampler": Tree(explore=0.2)}, "sampler"),
        ({"version": "v2"}, "version was None and is now 'v2'"),
        ({"lookahead": 3}, "lookahead was 1"),
        ({"initial_configs": [{"x": 0, "opt": "b"}]}, "initial_configs"),
        ({"iteration": SuccessiveResampling}, "iteration"),
        ({"plan": Plan.of([(4, 1), (2, 3)])}, "plan had 2 brackets"),
        ({"plan": Plan.of([(4, 1), (2, 3)], [(3, 3)])}, "plan's bracket 1"),
    ],
)
def test_another_sweep_is_refused_with_the_difference_named(checkpoint, change, message):
    sweep(checkpoint, sampler=Tree()).run_sync()
    checkpoint.write_bytes(checkpoint.read_bytes()[:-5])  # not even a torn line is cut off
    assert_refused(sweep(checkpoint, **{"sampler": Tree(), **change}), checkpoint, message)


@pytest.mark.parametrize(
    ("old", "new"), [([1, 2], [1.0, 2]), ([1, 2], [True, 2]), (Choice({"p": "Hi"}), Choice({"p": "Bye"}))]
)
def test_an_option_of_another_type_or_text_is_a_change(checkpoint, old, new):
    sweep(checkpoint, space=SPACE | {"y": old}).run_sync()
    assert_refused(sweep(checkpoint, space=SPACE | {"y": new}), checkpoint, "y: ")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda lines: [*lines[:3], lines[3][:30] + b"\n", *lines[4:]], "line 4 is damaged"),
        (lambda lines: [*lines[:3], b"{}\n", *lines[4:]], "line 4 is damaged"),
        (lambda lines: [*lines[:3], *lines[2:]], "line 4 is damaged: slot 1 already"),
        (lambda lines: [*lines[:2], *lines[3:]], "line 3 is damaged: a result .* is missing"),
        (lambda lines: [lines[0][:60] + b"\n", *lines[1:]], "line 1 is damaged"),
        (lambda lines: [lines[0].replace(b'"format":2', b'"format":3'), *lines[1:]], "format 3 is newer"),
        (lambda lines: [line.replace(b"\n", b"\r") for line in lines], "end in CR"),
        (lambda lines: [line.strip() for line in lines], "line 1 is damaged"),
        (lambda lines: [*lines[:3], lines[3].strip(), lines[4]], "line 4 is damaged"),
        (lambda lines: [lines[0], *(line.strip() for line in lines[1:])], "line 2 is damaged"),
        (lambda lines: [b"my notes"], "not a halve checkpoint"),
        (lambda lines: [b'{"a": 1}'], "not a halve checkpoint"),
        (lambda lines: [b"".join(lines).decode().encode("utf-16")], "UTF-8"),
    ],
)
def test_a_file_that_cannot_be_trusted_is_refused(checkpoint, spoil, message):
    sweep(checkpoint).run_sync()
    checkpoint.write_bytes(b"".join(spoil(checkpoint.read_bytes().splitlines(keepends=True))))
    assert_refused(sweep(checkpoint), checkpoint, message)


def test_a_plan_with_neither_a_total_nor_an_open_end_is_damage(checkpoint):
    sweep(checkpoint, plan=Plan.auto(3), limits=halve.Limits(target=0)).run_sync()
    checkpoint.write_bytes(checkpoint.read_bytes().replace(b',"open_ended":true', b""))
    with pytest.raises(CheckpointError, match="line 1 is damaged"):
        halve.load(checkpoint)


def test_a_file_saved_by_an_editor_reads_like_a_clean_one(checkpoint):
    whole = sweep(checkpoint).run_sync()
    lines = checkpoint.read_bytes().split(b"\n")[:5]
    checkpoint.write_bytes(codecs.BOM_UTF8 + b"\r\n" + b" \r\n\r\n".join(lines))
    assert len(halve.load(checkpoint).evaluations) == 4
    assert sweep(checkpoint).run_sync() == whole == halve.load(checkpoint)


def test_a_huge_line_is_refused(checkpoint):
    sweep(checkpoint).run_sync()
    os.truncate(checkpoint, 10 * 2**30)  # sparse
    with pytest.raises(CheckpointError, match="over the limit"):
        halve.load(checkpoint)
    checkpoint.unlink()


async def test_a_second_writer_is_refused_and_a_reader_is_not(checkpoint):
    link = checkpoint.with_name("link.jsonl")
    link.symlink_to(checkpoint)

    async def meddling(config):
        assert halve.load(link).running
        with pytest.raises(CheckpointError, match="in use"):
            await sweep(link, plan=Plan.flat(1)).run()
        return 1

    assert (await sweep(checkpoint, meddling, plan=Plan.flat(1)).run()).finished
    assert not halve.load(checkpoint).running


async def test_a_result_is_on_file_before_anything_hears_of_it(checkpoint):
    async with sweep(checkpoint).events() as stream:
        async for event in stream:
            if isinstance(event, events.EvaluationFinished):
                assert event.evaluation in halve.load(checkpoint).evaluations


class Colour(enum.Enum):
    RED = 1


def test_literals_come_back_with_their_types(checkpoint):
    literals = [(64, 64), [64, 64], True, 1, 1.0, None, "1", 2**70, math.inf, {1: (2,)}, b"\0", "\udc80", {3}]
    objects = Choice({"z": object(), "none": None})
    space = {"v": literals, "f": [statistics.mean, dict, Colour.RED], "o": objects}
    metrics = {"nested": {"t": (1, -math.inf)}, "big": 2**70, "text": "a\udc80"}
    options = {"space": space, "plan": Plan.flat(78), "sampler": Grid()}
    made = sweep(checkpoint, lambda config: {"score": 1, **metrics}, **options)
    live, loaded = made.run_sync(), halve.load(checkpoint)
    assert repr([e.config["v"] for e in loaded.evaluations[::6]]) == repr(literals)
    assert {e.config["f"] for e in loaded.evaluations} == {
        "statistics.mean",
        "dict",
        f"{__name__}.Colour.RED",
    }
    assert {e.config["o"] for e in loaded.evaluations} == {"z", "none"}
    assert loaded.best.metrics == live.best.metrics == metrics | {"text": "a\\udc80"}
    assert made.run_sync().best.config == {"v": (64, 64), "f": statistics.mean, "o": objects.options["z"]}


@pytest.mark.parametrize("value", [object(), lambda: 0, [1, object()]])
def test_an_object_needs_a_label_only_in_a_checkpoint(checkpoint, value):
    unsaved = sweep(None, space=SPACE | {"thing": [value]})
    with pytest.raises(SpaceError, match=r"thing: .*label"):
        attrs.evolve(unsaved, checkpoint=checkpoint)


def test_paths(tmp_path):
    sweep(tmp_path / "new" / "folder" / "run.jsonl").run_sync()
    for path, message in ((tmp_path, "not a file"), (tmp_path / "missing", "does not exist")):
        with pytest.raises(CheckpointError, match=message):
            halve.load(path)


def test_the_arguments_of_a_users_sampler_are_part_of_the_definition(checkpoint):
    @dataclasses.dataclass
    class Near:
        centre: float
        learns = False

        def propose(self, request):
            return {"x": self.centre + request.rng().random() / 10, "opt": "b"}

    assert sweep(checkpoint, sampler=Near(0.1)).run_sync() == sweep(checkpoint, sampler=Near(0.1)).run_sync()
    assert_refused(sweep(checkpoint, sampler=Near(0.8)), checkpoint, r"centre=0\.1.*centre=0\.8")


def test_a_labelled_key_may_be_replaced(checkpoint):
    old, new = (SPACE | {"api_key": Choice({"main": f"sk-{digit}aB7" + "xY3" * 9})} for digit in "12")
    assert sweep(checkpoint, space=old).run_sync() == sweep(checkpoint, space=new).run_sync()


def edited(calls, fails_below):
    async def objective(config, budget):
        calls.append(config["x"])
        return config["x"] / (config["x"] > fails_below)

    return objective


def test_an_accepted_edit_runs_the_failures_again_and_no_success(checkpoint):
    first = sweep(checkpoint, edited([], 0.4), plan=Plan.flat(9)).run_sync()
    failed = [e.config["x"] for e in first.evaluations if e.error]
    mended = sweep(checkpoint, edited(calls := [], 0), plan=Plan.flat(9))
    assert_refused(mended, checkpoint, "fails_below.*accept_changes")
    result = attrs.evolve(mended, accept_changes=True).run_sync()
    assert (calls, [e.error for e in result.evaluations]) == (failed, [None] * 9)
    assert failed
    assert mended.run_sync() == result


def test_an_outage_is_no_reason_to_accept_an_edit(checkpoint):
    async def cut_off(config, budget):
        if budget > 1:
            raise ConnectionError
        return 1

    with pytest.raises(halve.SweepAborted):
        sweep(checkpoint, cut_off, limits=halve.Limits(retry_for=0)).run_sync()
    assert_refused(sweep(checkpoint), checkpoint, "other code")


async def test_a_race_that_was_killed_before_it_recorded_its_end_records_it(checkpoint):
    examples = halve.over_examples(objective, range(8))
    race = sweep(checkpoint, examples, {"x": [0.1, 0.9]}, Plan.race(8))
    whole = await race.run()
    *lines, last_round, _stop = checkpoint.read_bytes().splitlines(keepends=True)
    assert json.loads(last_round)["slots"] == []
    checkpoint.write_bytes(b"".join(lines))
    assert await race.run() == whole
    loaded = halve.load(checkpoint)
    assert (loaded, loaded.best, loaded.confidence) == (whole, whole.best, whole.confidence)
