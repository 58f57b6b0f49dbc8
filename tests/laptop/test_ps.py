"""macOS has no /proc, so processes are looked up with `ps` there. Here that is Linux's `ps`."""

import os
import signal
import subprocess
import sys
from types import SimpleNamespace

from gateway.upstream import children, processes


async def test_a_server_whose_launcher_has_gone_is_found_and_ended(monkeypatch):
    processes.space()  # It is worked out once, and `ps` has no part in it.
    monkeypatch.setattr(processes, "sys", SimpleNamespace(platform="no /proc"))
    script = "import os, time; os.fork() and print(flush=True); time.sleep(60)"
    options = {"env": {children.MARK: "m"}, "stdout": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen([sys.executable, "-c", script], **options) as launcher:
        launcher.stdout.readline()
        child = children.name(launcher.pid, "m")
        os.kill(launcher.pid, signal.SIGKILL)
    assert children.state(child) is children.Life.ALIVE
    assert children.state(child.replace("/m/", "/another/")) is children.Life.ELSEWHERE
    await children.stop(child)
    assert children.state(child) is children.Life.GONE
