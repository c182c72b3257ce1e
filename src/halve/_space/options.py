"""Options reach the objective as they are, so those that were plainly meant otherwise are refused.

- A dict that holds one of halve's own parameters is a group. No other option holds a parameter, at any depth.
- No option is a number that arrived as text, as ``1e-4`` does from YAML.

A single option is a constant. It may be any text, or a dict that looks like the dict form.
Any array with one dimension is a list of options. Text, bytes, tuples and tables are single values.

To look inside an option, only what is in memory is read, so no property runs and no lazy data set is loaded.
The containers take turns, up to a limit, so that large data neither takes long nor hides a small value.
"""

import contextlib
import math
import re
import sys
import types
from collections import UserDict, UserList, deque
from collections.abc import Iterator, Mapping, MappingView, MutableSequence, Sequence, Sized
from functools import lru_cache, partial
from typing import Any, NamedTuple

from .._util.errors import DefinitionError, brief
from .clauses import Constrained
from .distributions import Distribution, Weighted
from .foreign import is_scipy_distribution, tuner_of
from .parameters import Branch, Choice, Float, Group, Int

PARAMETERS = (Float, Int, Choice, Branch, Distribution, Weighted, Constrained)
PRIOR_KEYS = frozenset({"prior", "prior_strength"})
RANGE_KEYS = PRIOR_KEYS | {"min", "max", "log", "int", "step"}
CHOICE_KEYS = PRIOR_KEYS | {"values", "next_level"}

_EXPONENT = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)[eE](?P<sign>[-+]?)\d{1,2}")
_YAML = "YAML reads 1e-4 as text, and 1.0e-4 as a number"

MAX_OPTIONS = 1_000_000
AS_CONSTANT = "if the whole is one value, put it in a list"

_TO_LIST = ("to_pylist", "tolist", "to_list")  # Arrow; numpy, pandas and torch; polars

ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes})

_MOST_VALUES = 100_000
_MOST_DEPTH = 1000
_MAPPINGS = (dict, UserDict, types.MappingProxyType)
_COLLECTIONS = (list, tuple, set, frozenset, deque, UserList)
_RECORD_MARKS = ("__dataclass_fields__", "__attrs_attrs__", "__pydantic_fields__", "__struct_fields__")

Path = tuple[Any, ...]


class Part(NamedTuple):
    """``in_object`` says that it belongs to a working object, such as an estimator, and not to plain data."""

    value: Any
    path: Path = ()
    in_object: bool = False


def check_options(name: str, values: Sequence[Any], labels: Sequence[Any] | None) -> None:
    _check_contents(name, values, labels)
    if len(values) > 1 and (text := _misread(values, labels)) is not None:
        raise DefinitionError(
            f"{not_text(text)}. To keep it as text, label the options: Choice({{{text!r}: {text!r}, ...}})"
        )


def is_group(entry: Any) -> bool:
    """Whether an entry of a space is a dict, but not the dict form, nor another library's parameter."""
    if isinstance(entry, Group):
        return True
    if not isinstance(entry, Mapping) or tuner_of(entry) or _is_dict_form(entry):
        return False
    return not any(key in entry for key in ("min", "max", "values"))


def as_group(option: dict[Any, Any], most_depth: int) -> Group | None:
    """An option as a group, if it holds a parameter. All its other values are constants, even lists."""
    done: dict[int, Group | None] = {}

    def convert(value: dict[Any, Any], depth: int) -> Group | None:
        if id(value) in done or depth > most_depth:
            return done.get(id(value))
        done[id(value)] = None
        searched: dict[Any, Any] = {}
        for key, member in value.items():
            if isinstance(member, PARAMETERS):
                searched[key] = member
            elif isinstance(member, dict) and (inner := convert(member, depth + 1)) is not None:
                searched[key] = inner
        if searched:
            done[id(value)] = Group({key: searched.get(key) or Choice([item]) for key, item in value.items()})
        return done[id(value)]

    return convert(option, 0)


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
                    "would not be searched; give it a name of its own in the space, in a group or under a "
                    "Branch if it belongs there, and build the value in the objective"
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
    """Bare bounds, steps or values could be anyone's, so it takes one more of the form's keys."""
    if not isinstance(value, dict) or len(value) > len(RANGE_KEYS):
        return False
    keys = set(value)
    is_grid = keys == {"grid_search"}  # Ray Tune's
    return is_grid or {"min", "max"} < keys - {"step"} <= RANGE_KEYS or {"values"} < keys <= CHOICE_KEYS


def is_vector(value: Any) -> bool:
    if isinstance(value, bytearray | memoryview):
        return False
    if isinstance(value, MutableSequence | range | MappingView):
        return True
    # The class is asked, since a proxy or a mock has every attribute.
    kind = type(value)
    if not any(hasattr(kind, method) for method in (*_TO_LIST, "__array__")):
        return False
    shape = getattr(value, "shape", None)
    return len(shape) == 1 if isinstance(shape, Sized) else hasattr(kind, "to_pylist")


def items_of(vector: Any) -> Sequence[Any]:
    """The items of a vector or a tuple. One that is too long is refused unread."""
    if len(vector[: MAX_OPTIONS + 1] if isinstance(vector, range) else vector) > MAX_OPTIONS:
        raise DefinitionError(
            f"a choice is over the limit of {MAX_OPTIONS:,} options; use Int for a range, or, {AS_CONSTANT}"
        )
    if isinstance(vector, MutableSequence | range | MappingView | tuple):
        return list(vector)  # type: ignore[arg-type]
    method = next((name for name in _TO_LIST if hasattr(type(vector), name)), None)
    try:
        items = vector.__array__().tolist() if method is None else getattr(vector, method)()
    except (TypeError, ValueError, RuntimeError) as error:
        raise DefinitionError(f"{brief(vector)} can't be read as a list ({error}); {AS_CONSTANT}") from None
    missing = getattr(sys.modules.get("pandas"), "NA", None)
    return [None if item is missing else item for item in items]


class _Attribute(str):
    """A step of a path that is not a key or an index."""


def path_text(path: Path) -> str:
    return "".join(f".{step}" if isinstance(step, _Attribute) else f"[{brief(step)}]" for step in path)


def contents(value: Any, opened: dict[int, Any]) -> Iterator[Part]:
    """What a value holds, at any depth. ``opened`` has what was read already, by id, and is added to."""
    turns = deque([_members(Part(value), opened)])
    for _ in range(_MOST_VALUES):
        if not turns:
            return
        members = turns.popleft()
        if (part := next(members, None)) is not None:
            yield part
            turns.append(members)
            if type(part.value) not in ATOMS and len(part.path) < _MOST_DEPTH:
                turns.append(_members(part, opened))


def _members(whole: Part, opened: dict[int, Any]) -> Iterator[Part]:
    value, path, in_object = whole
    kind: Any = type(value)
    # An object's dict may be a space of its own, as that of a scikit-learn search is.
    is_skipped = issubclass(kind, type | types.ModuleType) or (in_object and issubclass(kind, _MAPPINGS))
    if is_skipped or id(value) in opened:
        return
    opened[id(value)] = value
    members: Any
    if issubclass(kind, _MAPPINGS):
        members = value.items()
    elif issubclass(kind, _COLLECTIONS):
        members = enumerate(value)
    else:
        members = _attributes(value, kind)
        in_object = in_object or not _is_record(kind)
    for step, member in members:
        yield Part(member, (*path, step), in_object)


def _attributes(value: Any, kind: type) -> list[tuple[_Attribute, Any]]:
    found: dict[str, Any] = {}
    with contextlib.suppress(AttributeError):
        found.update(object.__getattribute__(value, "__dict__"))
    for slot in _slots(kind):
        with contextlib.suppress(AttributeError):  # it is empty
            found[slot.__name__] = slot.__get__(value)
    return [(_Attribute(name), member) for name, member in found.items() if not str(name).startswith("_")]


@lru_cache(maxsize=256)
def _slots(kind: type) -> list[types.MemberDescriptorType]:
    members = (member for base in kind.__mro__ for member in vars(base).values())
    return [member for member in members if type(member) is types.MemberDescriptorType]


@lru_cache(maxsize=256)
def _is_record(kind: type) -> bool:
    """Whether the class only gives names to values."""
    is_namespace = any(base.__name__ in ("Namespace", "SimpleNamespace") for base in kind.__mro__)
    return is_namespace or issubclass(kind, partial) or any(hasattr(kind, mark) for mark in _RECORD_MARKS)
