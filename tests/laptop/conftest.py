import os
import signal
from contextlib import suppress

import pytest

from gateway.service import presence
from tests.laptop.window import Window
from tests.support import forked_daemons
from tests.support.processes import eventually


@pytest.fixture
async def state(tmp_path, monkeypatch):
    """This test's own state directory. The background gateways that use it end with the test."""
    monkeypatch.setenv("COHERENCE_STATE_DIR", str(tmp_path / "state"))
    forked_daemons.use(monkeypatch.setattr)
    yield tmp_path / "state"

    def none_left():
        others = [each.pid for each in presence.everyone() if each.pid != os.getpid()]
        for pid in others:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return not others

    await eventually(none_left)


@pytest.fixture
async def window(state, tmp_path):
    """`await window(*arguments)` starts a relay, and makes the handshake."""
    opened = []

    async def open_one(*arguments, greet=True, **options):
        opened.append(each := await Window.open(*arguments, **{"cwd": tmp_path} | options))
        if greet:
            each.greeting = await each.greet()
        return each

    yield open_one
    for each in opened:
        await each.kill()
