import sys
import textwrap

import pytest

from halve._cli import main
from halve._cli.sweep_file import SweepFile


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).write_text(textwrap.dedent(text).replace("PYTHON", sys.executable))
        return tmp_path / name

    return write


@pytest.fixture
def read(write):
    return lambda text, name="sweep.yaml": SweepFile(str(write(name, text))).reading


@pytest.fixture
def cli(capsys):
    """Runs the command line in this process, and gives its exit code, stdout and stderr."""

    def cli(*arguments):
        with pytest.raises(SystemExit) as exit_:
            main(list(map(str, arguments)))
        return exit_.value.code, *capsys.readouterr()

    return cli
