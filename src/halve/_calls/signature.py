"""Reads which arguments an objective takes, and whether it is a coroutine or a generator."""

import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

from attrs import frozen

from .._util.errors import DefinitionError, brief
from .._util.signatures import signature_of


@frozen
class Signature:
    """The config always comes first. ``second`` is the budget or the example."""

    is_async: bool
    is_generator: bool
    positional: tuple[str, ...]  # "second" and "trial", in the order in which they follow the config
    keywords: tuple[tuple[str, str], ...]  # (the parameter's name, "second" or "trial")

    def wants(self, role: str) -> bool:
        return role in self.positional or any(role == wanted for _, wanted in self.keywords)


def read_signature(function: Any, second: str) -> Signature:
    """``second`` names the argument after the config. Parameters that have defaults are left alone."""
    if not callable(function):
        raise DefinitionError(
            f"the objective must be a function of (config, {second}), not {brief(function)}"
        )
    layers = list(_layers(function))
    async_generator = any(map(inspect.isasyncgenfunction, layers))
    is_async = async_generator or any(map(inspect.iscoroutinefunction, layers))
    is_generator = async_generator or any(map(inspect.isgeneratorfunction, layers))
    try:
        parameters = list(signature_of(function).parameters.values())
    except TypeError, ValueError:  # compiled functions may not tell
        return Signature(is_async, is_generator, ("second",), ())
    return Signature(is_async, is_generator, *_roles(parameters, second))


def _layers(function: Callable[..., Any]) -> Iterator[Any]:
    """The function, and what it hands the call on to."""
    while isinstance(function, functools.partial):
        function = function.func
    yield function
    yield type(function).__call__
    # A plain wrapper of a coroutine function may run it itself, so only generators are looked for below.
    inner = inspect.unwrap(function)
    if inspect.isgeneratorfunction(inner) or inspect.isasyncgenfunction(inner):
        yield inner


def _roles(
    parameters: list[inspect.Parameter], second: str
) -> tuple[tuple[str, ...], tuple[tuple[str, str], ...]]:
    if not parameters or parameters[0].kind > parameters[0].VAR_POSITIONAL or parameters[0].name == "trial":
        raise DefinitionError(
            f"the objective's first parameter must take the config: write (config, {second})"
        )
    roles = {"trial": "trial", second: "second"}
    is_named = any(parameter.name == second for parameter in parameters[1:])
    positional: list[str] = []
    keywords: list[tuple[str, str]] = []
    for index, parameter in enumerate(parameters):
        role = roles.get(parameter.name)
        is_required = parameter.default is parameter.empty and parameter.kind != parameter.VAR_KEYWORD
        if role is None and is_required and not is_named and parameter.kind <= parameter.VAR_POSITIONAL:
            role = "second" if index or parameter.kind == parameter.VAR_POSITIONAL else None
            is_named = role is not None
        if index == 0 and parameter.kind != parameter.VAR_POSITIONAL:
            continue
        if role is None:
            if is_required and parameter.kind != parameter.VAR_POSITIONAL:
                raise DefinitionError(
                    f"the objective's parameter {parameter.name!r} has no default, and halve passes only "
                    f"config, {second} and trial; bind it with functools.partial"
                )
        elif parameter.kind <= parameter.VAR_POSITIONAL and index <= len(positional) + 1:
            positional.append(role)
        else:
            keywords.append((parameter.name, role))
    return tuple(positional), tuple(keywords)
