import functools

import pytest

from halve._scheduling.core import Core

LARGEST_CHECKED = 400  # evaluations; a check looks at them all


@pytest.fixture(autouse=True)
def _invariants_hold_after_each_step(monkeypatch):
    def checking(step):
        @functools.wraps(step)
        def checked(core, *arguments):
            value = step(core, *arguments)
            if core.definition.plan.n_evaluations <= LARGEST_CHECKED:
                core.check_invariants()
            return value

        return checked

    for name in ("take", "finish", "replay"):
        monkeypatch.setattr(Core, name, checking(getattr(Core, name)))
