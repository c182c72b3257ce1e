import pytest


@pytest.fixture(params=["asyncio", "trio"])
def anyio_backend(request):
    return request.param


@pytest.fixture
def checkpoint(tmp_path):
    return tmp_path / "sweep.jsonl"


@pytest.fixture(scope="session", autouse=True)
def _private_state_folder(tmp_path_factory):
    """`halve run` writes to the user's state folder, and deletes old files there."""
    folder = str(tmp_path_factory.mktemp("state"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", folder)
        patch.setenv("WIN_PD_OVERRIDE_LOCAL_APPDATA", folder)
        yield
