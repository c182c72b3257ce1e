"""The commands that read a sweep's record: ``status``, ``logs``, ``export`` and ``report``."""

import gc
import time
from collections.abc import Iterator
from pathlib import Path

from rich.text import Text

from .._journal.reader import load, locate, read_header
from .._journal.state import log_dir, log_path, state_dir
from .._model.result import Result, size_text
from .._util.errors import CheckpointError, HalveError
from .._util.text import clip, counted, dumps, printable, printable_lines
from .._views.output import replacing
from .export import writer_for
from .summary import findings, headline, show, status_json, stdout

_WATCH_GAP = 1.0
_LEADERS = 10


def read(source: Path) -> Result:
    gc.set_threshold(1_000_000)  # on a large file, the collector's usual passes double the time
    if source.expanduser().is_dir():
        from ..interop import read_hpbandster

        return read_hpbandster(source.expanduser())
    try:
        return load(source)
    except CheckpointError:
        if source.suffix.lower() in (".toml", ".yaml", ".yml", ".py") and source.is_file():
            raise HalveError(
                f"{source} is not a halve checkpoint; give the one that `halve run` recorded in"
            ) from None
        raise


def status(source: Path, watch: bool, as_json: bool) -> None:
    console = stdout()[0]
    shown = None
    results = _watch(source) if watch else iter([read(source)])
    if watch and console.is_terminal and not as_json:
        results = iter([_redraw_until_last(source, results)])
    for result in results:
        if (state := (len(result.evaluations), result.running, result.cost)) == shown:
            continue
        if as_json:
            print(dumps(status_json(result, _LEADERS)), flush=True)
        elif watch and result.running:
            print(f"running: {size_text(result)}", flush=True)
        else:
            show(console, _status_lines(source, result, _LEADERS))
        shown = state


def _status_lines(source: Path, result: Result, leaders: int) -> list[Text]:
    width = stdout()[1]
    return [*headline(str(source), result, width), *findings(result, width, leaders)]


def _redraw_until_last(source: Path, results: Iterator[Result]) -> Result:
    from rich.live import Live

    console = stdout()[0]
    with Live(console=console, auto_refresh=False, transient=True) as live:
        for result in results:
            for leaders in (_LEADERS, 5, 3, 0):  # as many as leave room for the failures
                if len(lines := _status_lines(source, result, leaders)) < console.height:
                    break
            live.update(Text("\n").join(lines), refresh=True)
    return result


def _watch(source: Path) -> Iterator[Result]:
    """The result, again and again until its writer has gone. Reading takes at most a fifth of the time."""
    while True:
        started = time.monotonic()
        yield (result := read(source))
        if not result.running:
            return
        gc.collect()
        time.sleep(max(_WATCH_GAP, 4 * (time.monotonic() - started)))


def logs(source: Path, trial_id: int) -> None:
    path = locate(source)
    sweep_id = read_header(path).id
    try:
        output = log_path(state_dir(path), sweep_id, trial_id).read_text("utf-8", "replace")
    except OSError:
        ids = (log.stem.partition("-")[2] for log in log_dir(state_dir(path)).glob(f"{sweep_id}-*.log"))
        known = ", ".join(map(str, sorted(map(int, filter(str.isdecimal, ids)))))
        which = f"there is some for {clip(known, 200)}" if known else "only a Command's output is kept"
        raise HalveError(f"{source} has no output for trial {trial_id}; {which}") from None
    print(printable_lines(output))


def export(source: Path, output: Path, by_example: bool) -> None:
    write = writer_for(output, by_example)
    result = read(source)
    with replacing(output) as file:
        count = write(result, file)
    print(f"Wrote {counted(count, 'call' if by_example else 'evaluation')} to {printable(str(output))}")


def report(source: Path, output: Path | None) -> None:
    from ..report import write
    from ..report._style import require_plotly

    require_plotly()
    name = source.resolve().name
    output = output or Path(f"{Path(name).stem}.html")
    if output.suffix.lower() not in (".html", ".htm"):
        raise HalveError(f"can't write {output}: the output must end in .html")
    write(read(source), output, title=name)
    print(f"Wrote {printable(str(output))}")
