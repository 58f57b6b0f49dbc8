"""The programs that tests start, and waiting for them."""

import asyncio
import inspect
import os
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from itertools import count

from tests.support.forks import GATEWAY, Fork, can_fork
from tests.support.installed import ROOT, enforce

TOOLS = ROOT / ".tools"
NPM_BIN = TOOLS / "npm/node_modules/.bin"
PYTHON_WITH_MCP_1 = TOOLS / "mcp1/bin/python"

os.environ["PATH"] = os.pathsep.join([str(TOOLS / "conda/bin"), os.environ["PATH"], "/usr/sbin"])
enforce()

# Below the ports that the kernel hands out, and apart for each test process, so that a port
# stays free between being chosen and being used, and while its server is restarted.
_worker = os.environ.get("PYTEST_XDIST_WORKER")
_share = 20000 // int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 50))
_ports = count(_share * (int(_worker[2:]) if _worker else os.getpid() % 50))


def free_port():
    while True:
        port = 11000 + next(_ports) % 20000
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def wait_for_port(port, seconds=60):
    deadline = time.monotonic() + seconds
    while True:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
            return
        assert time.monotonic() < deadline, f"nothing listens on port {port}"
        time.sleep(0.005)


async def eventually(check, seconds=20):
    """The first true value of `check()`, which may be a coroutine function."""
    deadline = time.monotonic() + seconds
    while True:
        value = check()
        if value := await value if inspect.isawaitable(value) else value:
            return value
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        await asyncio.sleep(0.03)


def _start(command, stdin, stdout, stderr, env, cwd):
    command, env = [*map(str, command)], {k: str(v) for k, v in (os.environ | (env or {})).items()}
    streams = {"stdin": stdin, "stdout": stdout, "stderr": stderr}
    if can_fork(command, env):
        return Fork(command, **streams, env=env, cwd=cwd)
    return subprocess.Popen(command, **streams, env=env, cwd=cwd, start_new_session=True)


class Processes:
    """Starts programs, and ends them and their children on leaving."""

    def __init__(self):
        self._started = []

    def __enter__(self):
        return self

    def start(self, *command, port=None, log=os.devnull, env=None, cwd=ROOT):
        with open(os.devnull) as nothing, open(log, "ab") as output:
            process = _start(command, nothing, output, output, env, cwd)
        self._started.append(process)
        if port:
            wait_for_port(port)
        return process

    def __exit__(self, *_):
        for process in self._started:
            if process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            process.wait()


async def run(*command, stdin="", env=None, cwd=ROOT):
    """Run a program to its end, while servers in this process go on answering."""
    return await asyncio.to_thread(_run, command, stdin, env, cwd)


def _run(command, stdin, env, cwd):
    with (
        tempfile.TemporaryFile("w+") as given,
        tempfile.TemporaryFile("w+") as printed,
        tempfile.TemporaryFile("w+") as complained,
    ):
        files = given, printed, complained
        given.write(stdin)
        given.seek(0)
        process = _start(command, *files, env, cwd)
        try:
            status = process.wait(150)
        finally:
            process.kill()
        for each in files:
            each.seek(0)
        return subprocess.CompletedProcess(command, status, printed.read(), complained.read())


async def cli(*arguments, **options):
    """Run `coherence-gateway`. No input may ever end in a traceback."""
    done = await run(*GATEWAY, *arguments, **options)
    assert "Traceback" not in done.stderr, done.stderr
    return done
