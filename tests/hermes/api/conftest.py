import pytest


@pytest.fixture
def model_variables(monkeypatch, model):
    monkeypatch.setenv("HERMES_BASE_URL", f"{model.url}/v1")
    monkeypatch.setenv("HERMES_MODEL", "stand-in")
