import pytest


@pytest.fixture
def few_writes(monkeypatch):
    """Shortens the race of a probe that runs in this process."""
    monkeypatch.setattr("gateway.authoring.probe.questions.WRITES", 16)
