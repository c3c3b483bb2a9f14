import pytest


@pytest.fixture(autouse=True)
def use_float32(monkeypatch):
    monkeypatch.setenv("ARCHIVETOOL_PRECISION", "float32")
