import json
import math
from pathlib import Path

import pytest

import halve
from halve import Branch, Choice, Command, DefinitionError, Float, Plan

ECHO = """
    open("argv", "w").write(json.dumps([sys.argv[1:], os.environ.get("RATE")]))
    print("score=1")
"""


@pytest.fixture
def given(python, tmp_path):
    def run(space, config, *arguments, **options):
        command = python(ECHO, *arguments, score=r"score=(\S+)", **options)
        plan = Plan.flat(1, budget=7)
        run.result = halve.Sweep(
            command, space, plan, direction="maximize", initial_configs=[config]
        ).run_sync()
        argv, run.rate = json.loads((tmp_path / "argv").read_text())
        return argv

    return run


@pytest.mark.parametrize("value", ["a b", "$(touch x); `y` *", "{budget}", "", "--x", "é\n'\"", "{{x}}"])
def test_a_value_stays_one_argument_whatever_it_holds(given, value):
    assert given({"x": [value, "other"]}, {"x": value}, "{x}", "{args}") == [value, f"--x={value}"]


def test_floats_pass_exactly(given):
    lr = math.pi * 1e-7
    (text,) = given({"lr": Float(0, 1)}, {"lr": lr}, "{lr}", env={"RATE": "{lr}"})
    assert float(text) == float(given.rate) == lr


def test_values_are_as_python_prints_them_and_objects_go_by_label(given):
    space = {"on": True, "none": None, "sizes": [[1, 2]], "f": math.sin, "p": Path("a/b")}
    space |= {"text": Choice({"short": "Be short."}), "model": Choice({"big": object()})}
    assert given(space, {}, "{args}") == [
        *("--on=True", "--none=None", "--sizes=[1, 2]", "--f=math.sin", "--p=a/b"),
        *("--text=Be short.", "--model=big"),
    ]


def test_the_trials_own_values(given):
    budget, previous, seed, load, save = given(
        {"x": 1}, {}, "{budget}", "{previous_budget}", "{seed}", "{load_dir}", "{save_dir}"
    )
    assert (budget, previous, int(seed), load) == ("7", "0", given.result.best.seed, "")
    assert Path(save) == given.result.best_dir


def test_an_inactive_parameter_is_left_out_with_its_flag(given):
    space = {"kind": Branch({"adam": {}, "sgd": {"m": Float(0, 1)}})}
    argv = given(space, {"kind": "adam"}, "--m", "{m}", "--fast", "--m={m}", "{args}")
    assert argv == ["--fast", "--kind=adam"]


def test_other_braces_are_left_alone(given):
    argv = given({"x": 1}, {}, '{"a": {"b": {x}}}', "{{x}}", "${x}", "print(f'{y}') # code")
    assert argv == ['{"a": {"b": 1}}', "{x}", "${x}", "print(f'{y}') # code"]


@pytest.mark.parametrize(
    ("argv", "options", "told"),
    [
        ("python train.py", {}, "list of arguments"),
        ([], {}, "list of arguments"),
        (["a", None], {}, "must be text"),
        (["a", "--lr={lrr}"], {}, r"did you mean \{lr\}"),
        (["a", "x{args}"], {}, "item of its own"),
        (["a"], {"score": "loss"}, "one group"),
        (["a"], {"score": "(a)(b)"}, "it has 2"),
        (["a"], {"score": "("}, "not a regular expression"),
        (["a"], {"env": ["A=1"]}, "dict of variables"),
    ],
)
def test_a_bad_command_is_refused(argv, options, told):
    with pytest.raises(DefinitionError, match=told):
        halve.Sweep(Command(argv, **options), {"lr": Float(0, 1)}, Plan.flat(1), direction="maximize")


def test_a_parameter_that_is_never_passed_is_pointed_out():
    with pytest.warns(RuntimeWarning, match="never given lr"):
        halve.Sweep(Command(["a"]), {"lr": Float(0, 1)}, Plan.flat(1), direction="maximize")


def test_a_groups_members_have_dotted_names(given):
    space = {"opt": {"lr": Float(0, 1)}, "decay": [{"rate": Float(0, 1)}, None]}
    config = {"opt": {"lr": 0.5}, "decay": {"rate": 0.25}}
    assert given(space, config, "{opt.lr}", "{args}") == ["0.5", "--opt.lr=0.5", "--decay.rate=0.25"]


def test_a_switch_is_there_or_not(given):
    space = {"use_amp": [True, False], "n": 1}
    assert given(space, {"use_amp": True}, "{args}", "{--use-amp}") == ["--n=1", "--use-amp"]
    assert given(space, {"use_amp": False}, "{args}", "{--use-amp}") == ["--n=1"]
    for switch, message in (("{--n}", "must be true or false"), ("{--amp}", "names no parameter")):
        with pytest.raises(DefinitionError, match=message):
            given(space, {"use_amp": True}, "{args}", switch)
