"""A file's space is the dict form, but for what a file can't say or is likely to get wrong."""

from typing import Any

from ..._space.options import CHOICE_KEYS, RANGE_KEYS
from ..._space.parser import parse_space
from ..._space.space import Space
from ..._util.errors import DefinitionError, SpaceError
from .keys import SLIP, nearest, settings, table, unknown_key
from .yaml_tree import meaning

_FORM_KEYS = sorted(RANGE_KEYS | CHOICE_KEYS)


def read_space(given: Any, is_toml: bool) -> Space:
    members = _members("space", given, is_toml)
    try:
        return parse_space(members)
    except SpaceError as error:
        raise SpaceError(f"space.{error}" if members else "space has no parameter") from None


def _members(path: str, given: Any, is_toml: bool) -> dict[Any, Any]:
    return {name: _entry(f"{path}.{name}", entry, is_toml) for name, entry in table(path, given).items()}


def _entry(path: str, entry: Any, is_toml: bool) -> Any:
    if not isinstance(entry, dict):
        return entry
    if "values" in entry:
        return _choice(path, settings(path, entry, sorted(CHOICE_KEYS)), is_toml)
    if "min" in entry or "max" in entry:
        return _range(path, settings(path, entry, sorted(RANGE_KEYS)), is_toml)
    _check_is_group(path, entry)
    return _members(path, entry, is_toml)


def _check_is_group(path: str, entry: dict[Any, Any]) -> None:
    """A slip in ``min``, ``max`` or ``values`` would make a group of a parameter."""
    for key, member in entry.items():
        if isinstance(member, list) and nearest(key, ["values"], SLIP):
            raise DefinitionError(
                f"{unknown_key(path, key, ['values'])} "
                "If it is a member of a group, put its list under a key named values"
            )
    if not any(isinstance(member, list | dict) for member in entry.values()):
        settings(path, entry, _FORM_KEYS)


def _range(path: str, entry: dict[str, Any], is_toml: bool) -> dict[str, Any]:
    low = entry.get("min")
    high = entry.get("max")
    if type(low) is int and type(high) is int and "int" not in entry:
        sign = " = " if is_toml else ": "
        raise DefinitionError(
            f"{path}: {low} to {high} could mean whole numbers or all numbers; "
            f"write {{ min{sign}{low}, max{sign}{high}, int{sign}true }} for whole ones, "
            f"or {{ min{sign}{low}.0, max{sign}{high}.0 }} for all"
        )
    if isinstance(entry.get("prior"), dict):
        settings(f"{path}.prior", entry["prior"], ("mean", "std"))
    return entry


def _choice(path: str, entry: dict[str, Any], is_toml: bool) -> dict[str, Any]:
    for key in ("next_level", "prior"):
        if key in entry:
            place = f"{path}.{key}"
            by_option = table(place, entry[key])
            entry[key] = {_option(place, name, entry.get("values")): v for name, v in by_option.items()}
    for option, branch in entry.get("next_level", {}).items():
        entry["next_level"][option] = _members(f"{path}.next_level.{option}", branch, is_toml)
    return entry


def _option(path: str, key: Any, options: Any) -> Any:
    """TOML's keys are text, even those that stand for a number or a bool."""
    if not isinstance(options, list | dict) or not isinstance(key, str) or key in options:
        return key
    if meaning(key) in (options.values() if isinstance(options, dict) else options):
        return meaning(key)
    raise unknown_key(path, key, [str(option) for option in options][:20])
