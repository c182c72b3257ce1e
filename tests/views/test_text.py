import traceback

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.views import SCRIPT_TAG, awkward_result

import halve
from halve._util.text import cells, clip, printable, span, wrap
from halve._views.failures import cause


@settings(derandomize=True, database=None, deadline=None)
@given(st.text("ab ,日\u0301\x1b\n\ud800", max_size=60), st.integers(4, 30))
def test_text_fits_its_width_and_wrapping_loses_nothing(text, width):
    lines = wrap(text, width, most=400)
    assert all(cells(line) <= width and line.isprintable() for line in [*lines, clip(text, width)])
    assert "".join(lines).replace(" ", "") == printable(text).replace(" ", "")


@pytest.mark.parametrize(
    ("seconds", "text"), [(0.26, "0.3s"), (59.7, "1m 00s"), (3599.6, "1h 00m"), (180_000, "2d 2h")]
)
def test_spans(seconds, text):
    assert span(seconds) == text


def test_a_results_reprs_keep_text_as_text():
    result = awkward_result()
    assert "\x1b" not in repr(result) and max(map(cells, repr(result).splitlines())) <= 120
    assert SCRIPT_TAG[:20] in repr(result)
    assert "<img" not in result._repr_html_() and "&lt;img" in result._repr_html_()


def test_a_repeated_plan_is_shown_once():
    assert repr(halve.Plan.of([(3, 1), (1, 3)], [(2, 3)]) * 50).splitlines() == [
        "Plan: 250 trials, 300 evaluations, total budget 600 (550 if trials continue)",
        "bracket  rounds (configs@budget)   evaluations  budget",
        "0        3@1 > 1@3                           4       6",
        "1        2@3                                 2       6",
        "2-99     the above, 49 more times          294     588",
    ]


def raised(error, origin=None):
    try:
        raise error from origin
    except Exception:
        return traceback.format_exc()


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (raised(RuntimeError("out of memory\nSee the docs.")), "RuntimeError: out of memory"),
        (raised(ValueError("outer"), KeyError("inner")), "ValueError: outer"),
        (raised(ExceptionGroup("tasks", [OSError("gone")])), "OSError: gone"),
        ("the score was nan", "the score was nan"),
    ],
)
def test_the_cause_is_the_line_that_names_the_exception(error, expected):
    assert cause(error) == expected
