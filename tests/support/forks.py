"""Real gateway processes without the second of imports: each is forked from a preloaded one."""

import json
import os
import select
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from tests.support.installed import ROOT

GATEWAY = [sys.executable, "-m", "gateway"]

_PRELOADED = Path(__file__).with_name("preloaded.py")
_READ_AT_IMPORT = ("OTEL_", "PYTHON", "SSL_", "TZ", "LC_", "LANG")

inherited = None  # In a fork: the socket on which it may ask for forks of its own.


def can_fork(command, env):
    """Not for a benchmark, which measures the process as users have it."""
    in_a_test = "PYTEST_CURRENT_TEST" in env
    return in_a_test and [*command[:3]] == GATEWAY and _at_import(env) == _AT_START


def _at_import(env):
    return {name: value for name, value in env.items() if name.startswith(_READ_AT_IMPORT)}


_AT_START = _at_import(os.environ)


@cache
def _preloaded(code):
    """It ends when this process does, and so closes the socket."""
    ours, theirs = socket.socketpair()
    with theirs:
        command = [sys.executable, "-P", _PRELOADED, str(theirs.fileno())]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}  # so that it has no terminal
        process = subprocess.Popen(
            command, cwd=code, pass_fds=[theirs.fileno()], start_new_session=True, **pipes
        )
    return ours, process


class Fork:
    """As much of `subprocess.Popen` as the tests use. It leads a session of its own."""

    returncode = None

    def __init__(self, command, stdin, stdout, stderr, env, cwd, pass_fds=()):
        """A descriptor in `pass_fds` must be the first argument, as a background gateway's is."""
        code = Path(cwd) if Path(cwd, "gateway/__main__.py").exists() else ROOT
        self.args, (self._link, theirs) = command, socket.socketpair()
        with theirs:
            requests = inherited if inherited and code == ROOT else _preloaded(code)[0]
            descriptors = [each.fileno() for each in (stdin, stdout, stderr, theirs, requests)]
            socket.send_fds(requests, [b"."], [*descriptors, *pass_fds])
        asked = {"module": command[2], "arguments": command[3:], "env": env, "cwd": str(cwd)}
        self._link.sendall(json.dumps(asked).encode() + b"\n")
        self.pid = self._number()

    def _number(self):
        with self._link.makefile("rb", 0) as lines:
            return int(lines.readline())

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            return self.wait(0)

    def wait(self, timeout=None):
        if self.returncode is None:
            # The socket stays readable once it has ended, and the status is only peeked at.
            waiting = select.poll()
            waiting.register(self._link, select.POLLIN)
            if not waiting.poll(None if timeout is None else timeout * 1000):
                raise subprocess.TimeoutExpired(self.args, timeout)
            self.returncode = int(self._link.recv(16, socket.MSG_PEEK | socket.MSG_WAITALL))
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def __del__(self):
        self._link.close()
