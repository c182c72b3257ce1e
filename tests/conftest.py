import pytest


@pytest.fixture(params=["asyncio", "trio"])
def anyio_backend(request):
    return request.param


@pytest.fixture
def checkpoint(tmp_path):
    return tmp_path / "sweep.jsonl"
