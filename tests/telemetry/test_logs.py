import json
import logging
import re
from contextvars import copy_context

import pytest

from gateway.telemetry import logs

log = logging.getLogger("gateway.test")


@pytest.fixture
def written(capsys, monkeypatch):
    """`written(act, **options)` gives the lines that `act` logs."""
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(logs, "_secrets", set())

    def capture(act, **options):
        logs.configure(**options)
        copy_context().run(act)
        return capsys.readouterr().err.splitlines()

    yield capture
    logging.getLogger("gateway").setLevel(logging.NOTSET)


def traced():
    logs.trace_id.set("abc")
    log.debug("not at this level")
    log.warning("the key %s", "a\nb\x1b[2J\u2028é")


def test_a_line_has_time_level_and_trace_and_cannot_steer_a_terminal(written):
    (line,) = written(traced)
    time, rest = line.split(" ", 1)
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:]{8}\.\d{3}Z", time)
    assert rest == r"warning the key a\nb\x1b[2J\u2028é trace_id=abc"


def test_a_json_line_keeps_the_text_as_it_was(written):
    (line,) = map(json.loads, written(traced, as_json=True))
    assert line == {
        "time": line["time"],
        "level": "warning",
        "logger": "gateway.test",
        "message": "the key a\nb\x1b[2J\u2028é",
        "trace_id": "abc",
    }


@pytest.mark.parametrize("as_json", [False, True])
def test_secrets_and_the_text_of_exceptions_are_left_out(written, as_json):
    def fail():
        logs.hide(["password", "password-two", "8080"])
        try:
            raise ValueError("memory content")
        except ValueError:
            log.exception("sent password-two to 8080")

    (line,) = written(fail, as_json=as_json)
    assert "sent [hidden] to 8080 (ValueError at " in line
    assert "memory content" not in line
