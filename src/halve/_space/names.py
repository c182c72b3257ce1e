"""No two parameters that can be active together share a name, and none shares one with a group."""

from .._util.errors import SpaceError
from .nodes import Node


class Names:
    """The path of each parameter that may be active, by its dotted name, and of each group, by its keys."""

    def __init__(self) -> None:
        self._parameters: dict[str, tuple[tuple[str, ...], str]] = {}
        self._groups: dict[tuple[str, ...], str] = {}

    def add(self, node: Node) -> None:
        self._check(node.keys, node.path)
        self._parameters[node.name] = node.keys, node.path

    def add_group(self, keys: tuple[str, ...], path: str) -> None:
        self._groups[keys] = path

    def allow(self, others: Names) -> None:
        """Add those that are never active together with these."""
        self._parameters |= others._parameters
        self._groups |= others._groups

    def join(self, others: Names) -> None:
        """Add those that may be active together with these. Groups of one name become one."""
        for keys, path in others._parameters.values():
            self._check(keys, path)
        for keys, path in others._groups.items():
            if (taken := self._parameters.get(".".join(keys))) and taken[0] == keys:
                raise _same_name(path, taken[1])
        self.allow(others)

    def _check(self, keys: tuple[str, ...], path: str) -> None:
        if (name := ".".join(keys)) in self._parameters:
            raise _same_name(path, self._parameters[name][1])
        if keys in self._groups:
            raise _same_name(path, self._groups[keys])


def _same_name(path: str, other: str) -> SpaceError:
    return SpaceError(f"{path}: it can be active together with {other}, of the same name")
