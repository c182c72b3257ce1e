import os

import pytest

os.environ["KERAS_BACKEND"] = "torch"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    """The frameworks write their logs to the working folder."""
    monkeypatch.chdir(tmp_path)
