"""What is kept of a function's source, which is digests by name, and what counts as an edit.

- Source counts wherever it differs, and so does a value that is fixed by literals and the command line.
- Any other value counts only if the command line differs and gives it.
- A program that is the same to the letter, and is run again with the same arguments, is never edited.
- A name that only one run reached is no edit by itself: whatever reaches it has changed too, if it matters.
"""

import sys

import msgspec

from .syntax import digest

PYTHON = f"{sys.implementation.name} {sys.version_info.major}.{sys.version_info.minor}"
_MOST_NAMED = 5

# Those that this process has read. They can differ from its next one with no edit to a file: make("b").
_read_here: set[str] = set()


class Part(msgspec.Struct, omit_defaults=True):
    """One definition or variable."""

    file: str = ""  # for messages only
    code: str | None = None
    compiled: str | None = None  # in place of source that is not to be had
    fixed: str | None = None  # its value, if literals and the command line make it
    other: str | None = None  # its value otherwise
    is_given: bool = False  # whether the command line gives the other value
    is_switch: bool = False  # whether it is True, False or None


class Source(msgspec.Struct):
    parts: dict[str, Part]
    program: str  # every letter of the user's files
    command: str  # the command-line arguments
    python: str = PYTHON

    def digest(self) -> str:
        """One digest of all that counts, for where there is no earlier record to compare with."""
        return digest(
            f"{name} {part.code} {part.compiled} {part.fixed} {part.other if part.is_given else None}"
            for name, part in sorted(self.parts.items())
        )

    def with_digests(self, digests: dict[str, str]) -> Source:
        """With code that is not this program's."""
        parts = self.parts | {name: Part(code=code) for name, code in digests.items()}
        return Source(parts, digest([self.program, *digests.values()]), self.command)

    def note_as_read(self) -> None:
        _read_here.add(self.digest())


def changes(old: Source, new: Source) -> list[str]:
    """The edits, in words."""
    is_same_program = (old.program, old.command) == (new.program, new.command)
    if is_same_program and old.digest() not in _read_here:
        return []
    found = []
    for name, part in (old.parts | new.parts).items():
        absent = Part(code=part.code, compiled=part.compiled, fixed=part.fixed)
        before = old.parts.get(name, absent)
        after = new.parts.get(name, absent)
        if is_same_program and (before.is_switch or after.is_switch):
            continue  # a program that flips its own switch between two runs has not been edited
        is_given = (before.is_given or after.is_given) and old.command != new.command
        if (
            (before.code, before.fixed) != (after.code, after.fixed)
            or (is_given and before.other != after.other)
            or (old.python == new.python and before.compiled != after.compiled)
        ):
            found.append(f"{name} in {part.file} changed" if part.file else f"{name} changed")
    return _shortened(found)


def exact_changes(old: dict[str, str], new: dict[str, str]) -> list[str]:
    return _shortened([f"{name} changed" for name in old | new if old.get(name) != new.get(name)])


def _shortened(found: list[str]) -> list[str]:
    if len(found) > _MOST_NAMED:
        found[_MOST_NAMED - 1 :] = [f"{len(found) - _MOST_NAMED + 1:,} more changed"]
    return found
