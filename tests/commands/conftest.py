import sys
import textwrap

import pytest

import halve


@pytest.fixture
def python(tmp_path):
    """Makes a command of a script, which runs in the test's folder."""

    def command(source, *arguments, **options):
        (tmp_path / "train.py").write_text("import json, os, sys, time\n" + textwrap.dedent(source))
        return halve.Command([sys.executable, "train.py", *arguments], cwd=tmp_path, **options)

    return command
