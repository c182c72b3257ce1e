"""Input past a limit is refused, in a process that has too little memory to do otherwise."""

import subprocess
import sys

import pytest

CASES = {
    "plan": "halve.Plan.hyperband(10**12)",
    "repeats": "halve.Plan.flat(1) * 10**12",
    "space": "s = {}; s['x'] = halve.Branch({1: s}); halve.Scheduler(s, plan, direction='minimize')",
    "line": "open('big', 'wb').truncate(10 * 2**30); halve.load('big')",
}


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS and sparse files")
@pytest.mark.parametrize("case", CASES)
def test_it_is_refused_under_a_memory_cap(case, tmp_path):
    code = "import resource, halve; resource.setrlimit(resource.RLIMIT_AS, (2**29, 2**29))\n"
    code += f"plan = halve.Plan.flat(1)\ntry: {CASES[case]}\nexcept halve.HalveError as error: print(error)"
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, timeout=60
    )
    (tmp_path / "big").unlink(missing_ok=True)
    assert "over the limit" in done.stdout or "contains itself" in done.stdout, done.stderr
