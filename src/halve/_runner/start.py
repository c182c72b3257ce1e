"""Where a run starts from: nothing, or its checkpoint."""

import secrets
import tempfile
from collections.abc import AsyncIterator, Container, Sequence
from contextlib import asynccontextmanager, closing
from pathlib import Path

import anyio
import msgspec
from attrs import Factory, define

from .._journal import lock
from .._journal.header import Header, with_source
from .._journal.past import Ledger, state_dir
from .._journal.resume import Resumption, resume
from .._journal.writer import Writer
from .._scheduling.core import Core
from .._values.evaluation import Evaluation
from .._values.outcome import Outcome
from .._values.space import Point
from ..executors._thread import Thread
from .setup import Setup


@define
class Start:
    core: Core
    sweep_id: str
    state_dir: Path
    journal: Writer | None = None  # also None if there is nothing to add to the checkpoint
    n_lines: int = 0  # of results
    spare: Sequence[Evaluation] = ()
    calls: dict[Point, dict[int, Outcome]] = Factory(dict)
    ledger: Ledger = Factory(Ledger)
    failed_before: Container[int] = ()
    n_rerun: int = 0


@asynccontextmanager
async def opened(setup: Setup) -> AsyncIterator[Start]:
    """Holds the lock. The file is written to only once all of it has been accepted."""
    path, new_id = setup.checkpoint, secrets.token_hex(4)
    if path is None or setup.header is None:
        folder = Path(tempfile.gettempdir(), f"halve-{secrets.token_hex(8)}")
        yield Start(Core(setup.definition), new_id, folder)
        return
    with lock.acquire(path) as held, closing(Thread("checkpoint")) as thread:
        header = with_source(
            msgspec.structs.replace(setup.header, id=new_id), setup.task.function, setup.definition
        )
        resumption, start = await thread.compute(_take_over, setup, path, header)
        if start.core.finished and not resumption.was_aborted and resumption.new_header is None:
            yield start
            return
        with anyio.CancelScope(shield=True):  # it must not be left open
            start.journal = journal = await thread.compute(Writer, held, resumption.past.length)
        try:
            if resumption.new_header is not None:
                await thread.compute(journal.replace_header, resumption.new_header.line())
            if resumption.start is None:
                journal.write_bytes(resumption.past.header.line())
            else:
                journal.write(resumption.start)
            yield start
        finally:
            with anyio.CancelScope(shield=True):
                await thread.compute(journal.close)
        journal.check()


def _take_over(setup: Setup, path: Path, header: Header) -> tuple[Resumption, Start]:
    resumption = resume(
        path,
        setup.definition,
        header,
        lookahead_is_pinned=setup.lookahead_is_pinned,
        accept_changes=setup.accept_changes,
        on_error=None if setup.examples is None else setup.examples.on_error,
    )
    past = resumption.past
    core = Core(resumption.definition, past.evaluations)
    core.replay()
    return resumption, Start(
        core,
        past.header.id,
        state_dir(path),
        n_lines=past.n_lines,
        spare=past.spare,
        calls=past.calls,
        ledger=past.ledger,
        failed_before=past.failed_before,
        n_rerun=resumption.n_rerun,
    )
