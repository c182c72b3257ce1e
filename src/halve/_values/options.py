"""Options reach the objective as they are, so those that were plainly meant otherwise are refused.

- An option holds no parameter, at any depth.
- No option is a number that arrived as text, as ``1e-4`` does from YAML.

A single option is a constant. It may be any text, or a dict that looks like the dict form.
"""

import math
import re
from collections.abc import Sequence
from typing import Any

from .checks import brief
from .contents import ATOMS, Part, Path, contents, path_text
from .errors import DefinitionError
from .foreign import is_scipy_distribution, tuner_of
from .parameters import Branch, Choice, Float, Int

PARAMETERS = (Float, Int, Choice, Branch)
PRIOR_KEYS = frozenset({"prior", "prior_strength"})
RANGE_KEYS = PRIOR_KEYS | {"min", "max", "log", "int"}
CHOICE_KEYS = PRIOR_KEYS | {"values", "next_level"}

_EXPONENT = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)[eE](?P<sign>[-+]?)\d{1,2}")
_YAML = "YAML reads 1e-4 as text, and 1.0e-4 as a number"


def check_options(name: str, values: Sequence[Any], labels: Sequence[Any] | None) -> None:
    _check_contents(name, values, labels)
    if len(values) > 1 and (text := _misread(values, labels)) is not None:
        raise DefinitionError(
            f"{not_text(text)}. To keep it as text, label the options: Choice({{{text!r}: {text!r}, ...}})"
        )


def number_in(value: Any) -> float | None:
    """The number that a text spells. Words such as "inf" spell none."""
    if not isinstance(value, str):
        return None
    try:
        number = float(value)
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def is_exponent(value: Any) -> bool:
    return isinstance(value, str) and _EXPONENT.fullmatch(value) is not None


def not_text(text: str) -> str:
    """What to say of a number that was given as text."""
    number = repr(number_in(text))
    if "." not in number:
        number = number.replace("e", ".0e")  # which YAML reads too
    elif "." not in text:
        number = number.removesuffix(".0")
    return f"{brief(text)} is text; write the number {number}" + (f" ({_YAML})" if is_exponent(text) else "")


def _misread(values: Sequence[Any], labels: Sequence[Any] | None) -> str | None:
    """The first option that is text, but was meant as a number."""
    numbers = {value for value in values if _is_number(value)}
    if labels is not None:
        texts = (v for label, v in zip(labels, values, strict=True) if is_exponent(v) and label != v)
        return next(texts, None) if numbers else None
    # Without its sign, an exponent could be a commit's hash, so it needs the company of others.
    only_exponents = all(value is None or is_exponent(value) for value in values)
    for text in (value for value in values if isinstance(value, str)):
        if (match := _EXPONENT.fullmatch(text)) and (match["sign"] or only_exponents):
            return text
        # Whoever lists both 1 and "1" means the text.
        if numbers and (number := number_in(text)) is not None and number not in numbers:
            return text
    return None


def _check_contents(name: str, values: Sequence[Any], labels: Sequence[Any] | None) -> None:
    if all(map(is_scipy_distribution, values)):  # a choice of distributions, for the objective to draw from
        return
    is_constant = len(values) == 1
    opened: dict[int, Any] = {}
    numbers: set[Path] = set()
    exponents: dict[Path, str] = {}
    for index, value in enumerate(values):
        if type(value) in ATOMS:
            continue
        if _is_parameter(Part(value)) and not (is_constant and isinstance(value, dict)):
            raise DefinitionError(
                "an option can't be a parameter; use Branch to give it parameters of its own"
            )
        for part in contents(value, opened):
            if _is_number(part.value):
                numbers.add(part.path)
            elif type(part.value) not in ATOMS and _is_parameter(part):
                key = labels[index] if labels else index
                path = part.path if is_constant and not labels else (key, *part.path)
                raise DefinitionError(
                    f"the parameter at {name}{path_text(path)} is inside a value, where it "
                    "would not be searched; give it a name of its own in the space, under a Branch if it "
                    "belongs to one option, and build the value in the objective"
                )
            elif is_exponent(part.value):
                exponents[part.path] = part.value
    for path, text in exponents.items():
        if path in numbers:
            raise DefinitionError(f"other options have a number at {path_text(path)}, but {not_text(text)}")


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _is_parameter(part: Part) -> bool:
    value = part.value
    if isinstance(value, PARAMETERS) or tuner_of(value):
        return True
    return not part.in_object and (is_scipy_distribution(value) or _is_dict_form(value))


def _is_dict_form(value: Any) -> bool:
    """Bare bounds or values could be anyone's, so it takes one more of the form's keys."""
    if not isinstance(value, dict) or len(value) > len(RANGE_KEYS):
        return False
    keys = set(value)
    is_grid = keys == {"grid_search"}  # Ray Tune's
    return is_grid or {"min", "max"} < keys <= RANGE_KEYS or {"values"} < keys <= CHOICE_KEYS
