"""From bytes to values."""

import re

import pytest

from halve import HalveError
from halve._cli.sweep_file import SweepFile

TOML = 'command = ["é", "{args}"]\ndirection = "minimize"\n\n[space]\nx = [1e-4, 2]\n'
HEAD = 'command: [é, "{args}"]\ndirection: minimize\n'
YAML = HEAD + "\nspace:\n  x: [1e-4, 2]\n"


def options(reading):
    return {node.name: list(node.values) for node in reading.sweep.space.nodes}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(("name", "text"), [("a.toml", TOML), ("a.yaml", YAML), ("A.YML", YAML)])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, name, text, encoding):
    (tmp_path / name).write_text(text, encoding=encoding, newline="\r\n")
    reading = SweepFile(str(tmp_path / name)).reading
    assert options(reading) == {"x": [0.0001, 2]}
    assert reading.sweep.objective.argv == ("é", "{args}")


def test_another_encoding_is_refused_with_its_line(tmp_path):
    (tmp_path / "a.toml").write_text("\n" + TOML, encoding="cp1252")
    with pytest.raises(HalveError, match="line 2 is not UTF-8"):
        SweepFile(str(tmp_path / "a.toml")).sweep()


def test_yaml_changes_no_value_in_our_form(read):
    reading = read("""
        command: [prog, 3.10, 1e-4, no, true, 010, "{args}"]
        env: {CUDA: 11.10, DEBUG: true}
        version: 1.10
        direction: minimize
        space:
          on: [on, off, no, Yes, 2024-01-01, 1:30, 010, 0x1F, =]
          numbers: [1e-4, 1E3, -.5, 1_000, +2, true, null]
          hash: 1234e567
    """)
    assert repr(options(reading)) == repr(
        {
            "on": ["on", "off", "no", "Yes", "2024-01-01", "1:30", "010", "0x1F", "="],
            "numbers": [0.0001, 1000.0, -0.5, 1000, 2, True, None],
            "hash": ["1234e567"],
        }
    )
    assert reading.sweep.objective.argv[1:6] == ("3.10", "1e-4", "no", "true", "010")
    assert reading.sweep.objective.env == {"CUDA": "11.10", "DEBUG": "true"}
    assert reading.sweep.version == "1.10"


def test_a_wandb_file_keeps_the_rules_of_yaml_1_1(read):
    reading = read("""
        method: grid
        parameters:
          on: {value: 1}
          on: {values: [no, 010, 1:30, 1e-5, "1e-5", 2024-01-01, !!str 5]}
    """)
    assert repr(options(reading)) == repr({"on": [False, 8, 90, 1e-5, "1e-5", "2024-01-01", "5"]})
    assert "line 5: the key 'on' is given twice" in reading.notes[0]


def test_aliases_and_merges(read):
    text = HEAD + "space:\n  a: &range {min: 1, max: 4, int: true}\n  b: {max: 9, <<: *range}\n  c: *range"
    assert [node.high for node in read(text).sweep.space.nodes] == [4, 9, 4]


def bomb(first, form):
    lines = (f"k{n}: &k{n} " + form.format(", ".join([f"*k{n - 1}"] * 9)) for n in range(1, 30))
    return "\n".join([f"k0: &k0 {first}", *lines])


REFUSED = {
    "syntax.toml": ("a = 1\nb = [1,,]", "line 2"),
    "pattern.toml": (r'score = "(\S+)"', "single quotes"),
    "twice.toml": ("seed = 1\nseed = 2", "line 2"),
    "date.toml": (TOML + "day = [2024-01-01]", "space.day: TOML reads 2024-01-01 as a date"),
    "deep.toml": ("a = " + "[" * 5000, "nested past the limit"),
    "dotted.toml": ("a." * 200 + "a = 1", "nested past the limit"),
    "syntax.yaml": ("a: 1\nb: [1\nc: 2", "line 3"),
    "tab.yaml": ("a:\n\tb: 1", "line 2"),
    "control.yaml": ("a: 1\nb: \x01", "line 2"),
    "twice.yaml": (YAML + "  x: [3]", "line 6: the key 'x' is given twice"),
    "code.yaml": (
        HEAD + "seed: !!python/object/apply:os.getpid []",
        "line 3: the value can't be read as !!python",
    ),
    "tag.yaml": (HEAD + "seed: !!int many", "line 3"),
    "key.yaml": (HEAD + "[a]: 1", "line 3: a key can't be a list"),
    "list.yaml": ("- 1", "it has no keys"),
    "empty.toml": ("", "it has no keys"),
    "deep.yaml": ("a: " + "[" * 5000, "nested past the limit"),
    "loop.yaml": ("a: &a [*a]", "nested past the limit"),
    "bomb.yaml": (bomb("1", "[{}]"), "counting each alias"),
    "text.yaml": (bomb("x" * 10_000, "[{}]"), "counting each alias"),
    "merges.yaml": (bomb("{a: 1}", "{{<<: [{}]}}"), "counting each alias"),
    "huge.yaml": ("#" * 1_000_001, "over the limit of 1,000,000 bytes"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_is_refused(read, name):
    text, message = REFUSED[name]
    with pytest.raises(HalveError, match=f"{name}: .*{re.escape(message)}"):
        read(text, name)
