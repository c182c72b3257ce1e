"""Finds the ``Sweep`` in a user's file."""

import contextlib
import sys
import types
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NoReturn

from .._model.result import Result
from .._sweep import RUN_HOOKS, Sweep
from .._util.errors import HalveError
from .._util.literals import SCRIPT_MODULE
from .errors import ScriptError


class _Halt(BaseException):
    """Ends the file early, past its own ``except Exception``."""


class Script:
    """``FILE`` or ``FILE:NAME``. The file may run its sweep at the top level, with no ``__main__`` guard."""

    def __init__(self, target: str) -> None:
        file, _, name = target.rpartition(":")
        if not (file and name.isidentifier()) or Path(target).is_file():
            file = target
            name = ""
        self._path = Path(file).expanduser()
        self._name = name
        self.name = self._path.stem
        self.target = f"{self._path.absolute()}{name and ':'}{name}"  # for use from any folder
        self._module = types.ModuleType(SCRIPT_MODULE)
        self._halted_by: Sweep | None = None
        self._run_error: BaseException | None = None

    def sweep(self) -> Sweep:
        """The sweep, with nothing spent: the file is stopped at the first line that would run one."""

        def halt(sweep: Sweep) -> NoReturn:
            self._halted_by = sweep
            raise _Halt

        self._execute(halt)
        if self._halted_by is None:
            return self._choose()
        if not self._name:
            return self._choose(running=self._halted_by)
        if self._name not in vars(self._module):
            raise HalveError(
                f"{self._path} runs a sweep before it defines {self._name}; "
                'move that call under if __name__ == "__main__":'
            )
        return self._choose()

    def run(self, adjust: Callable[[Sweep], Sweep]) -> Result:
        """Run ``adjust(sweep)`` once. If the file runs the sweep itself, that is the run."""
        started: list[Sweep] = []
        results: list[Result | None] = []

        @contextlib.contextmanager
        def take_over(sweep: Sweep) -> Iterator[Sweep]:
            if started or (self._name and vars(self._module).get(self._name) is not sweep):
                yield sweep
                return
            started.append(sweep)
            try:
                yield adjust(self._choose(running=sweep))
            except HalveError as error:
                self._run_error = error
                raise
            results.append(sweep.last_result)

        self._execute(take_over)
        if self._run_error is not None:
            raise self._run_error
        return next(iter(results), None) or adjust(self._choose()).run_sync()

    def _execute(self, hook: Callable[[Sweep], AbstractContextManager[Sweep]]) -> None:
        filename = str(self._path.absolute())
        try:
            source = self._path.read_bytes()  # `compile` deals with a BOM, CRLF and a declared encoding
        except OSError as error:
            raise HalveError(f"can't read {self._path}: {error.strerror}") from None
        if source.lstrip().startswith(b"{") or b"\0" in source:
            raise HalveError(f"{self._path} is not Python in UTF-8; give the file that defines the Sweep")
        self._module.__file__ = filename
        sys.modules[SCRIPT_MODULE] = sys.modules["__main__"] = self._module
        sys.path.insert(0, str(self._path.resolve().parent))
        sys.argv = [str(self._path)]
        RUN_HOOKS.append(hook)
        try:
            exec(compile(source, filename, "exec", dont_inherit=True), vars(self._module))
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            if self._halted_by is not None or error is self._run_error:
                return
            if not isinstance(error, SystemExit):
                raise ScriptError.of(error, filename) from None
            if error.code:
                raise
        finally:
            RUN_HOOKS.remove(hook)

    def _choose(self, running: Sweep | None = None) -> Sweep:
        names = vars(self._module)
        sweeps = {id(value): name for name, value in reversed(names.items()) if isinstance(value, Sweep)}
        listed = ", ".join(sorted(sweeps.values()))
        if self._name:
            if isinstance(named := names.get(self._name), Sweep):
                return named
            raise HalveError(
                f"{self._path} has no Sweep named {self._name}" + (listed and f"; it has {listed}")
            )
        if len(sweeps) > 1:
            raise HalveError(
                f"{self._path} has {len(sweeps)} sweeps ({listed}); "
                f"name one, as in {self._path}:{min(sweeps.values())}"
            )
        found: Sweep | None = running or next((names[name] for name in sweeps.values()), None)
        if found is None:
            raise HalveError(
                f"{self._path} has no Sweep; write sweep = halve.Sweep(...) at the top level, "
                'outside any function or if __name__ == "__main__": block'
            )
        return found
