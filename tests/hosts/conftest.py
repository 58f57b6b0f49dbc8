import pytest

from tests.laptop.conftest import state, window

__all__ = ["state", "window"]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch, state):
    """No test may reach the settings or the memory of this machine's own hosts."""
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    for name in ("CLAUDE_CONFIG_DIR", "GEMINI_CLI_HOME", "CODEX_HOME"):
        monkeypatch.setenv(name, "")
    return home


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"
