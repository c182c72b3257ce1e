"""The text of an error: its traceback, and what a failed subprocess wrote.

It is the same on every executor, holds no secrets, and is bounded. Secrets go before anything is cut, as
the half of a key can't be recognised.
"""

import sys
import traceback
from collections.abc import Iterator

from .._values.secrets import Scrubber
from .secrets import chain, is_ours

_LONGEST_ERROR = 16_000
_MOST_SUBPROCESSES = 3
_OUTPUT_READ = 100_000  # characters
_OUTPUT_LINES = 20
_OUTPUT_KEPT = 2000


def error_text(error: BaseException, scrubber: Scrubber) -> str:
    frames = error.__traceback__
    while frames is not None and is_ours(frames.tb_frame):
        frames = frames.tb_next
    report = traceback.TracebackException(type(error), error, frames, compact=True)
    if outputs := list(_outputs(error, scrubber))[:_MOST_SUBPROCESSES]:
        # As notes they follow the exception's line, inside the margins of a group too.
        notes = report.__notes__
        report.__notes__ = [*(notes if isinstance(notes, list) else ()), *outputs]
    text = encodable(scrubber.without_secrets("".join(report.format())))
    if len(text) > _LONGEST_ERROR:
        text = f"{text[: _LONGEST_ERROR // 2]}\n[...]\n{text[-_LONGEST_ERROR // 2 :]}"
    return text


def encodable(text: str) -> str:
    """Without lone surrogates, which JSON can't hold."""
    return text.encode(errors="backslashreplace").decode()


def _outputs(error: BaseException, scrubber: Scrubber) -> Iterator[str]:
    subprocess = sys.modules.get("subprocess")
    for link in chain(error) if subprocess else ():
        if subprocess and isinstance(link, subprocess.CalledProcessError | subprocess.TimeoutExpired):
            stream = "stdout" if getattr(link, "stderr", None) is None else "stderr"
            output = getattr(link, "output" if stream == "stdout" else "stderr", None)
            if isinstance(output, bytes | str) and (lines := _last_lines(output, scrubber)):
                # The prefix keeps a child's traceback from passing for the objective's.
                yield "\n".join(f"{stream}> {line}" for line in lines)


def _last_lines(output: bytes | str, scrubber: Scrubber) -> list[str]:
    end = output[-_OUTPUT_READ:]
    text = scrubber.without_secrets(end.decode(errors="replace") if isinstance(end, bytes) else end)
    # A progress bar redraws its line after a carriage return.
    lines = [line.rstrip().rpartition("\r")[2] for line in text.split("\n") if line.strip()]
    return "\n".join(lines[-_OUTPUT_LINES:])[-_OUTPUT_KEPT:].splitlines()
