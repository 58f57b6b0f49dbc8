"""Background gateways without the second of imports. The official hosts' tests start real ones."""

import os
import subprocess
import sys

from gateway.laptop import autostart, local_link
from gateway.laptop.hooks import client
from tests.support import forks


def use(patch=setattr):
    """Have this process fork them, and wait for a start however busy the machine is."""
    patch(autostart, "Popen", _start)
    patch(local_link, "_WAIT_SECONDS", 150)
    patch(client, "_SECONDS", 150)


def _start(command, pass_fds, **options):
    if not forks.can_fork(forks.GATEWAY, os.environ):
        return subprocess.Popen(command, pass_fds=pass_fds, **options)
    (its_input, to_it), (from_it, its_output) = os.pipe(), os.pipe()
    with open(its_input) as stdin, open(its_output, "w") as stdout:
        command = [each for each in command if each != "-P"]
        child = forks.Fork(command, stdin, stdout, sys.__stderr__, {**os.environ}, "/", pass_fds)
    child.stdin, child.stdout = os.fdopen(to_it, "wb"), os.fdopen(from_it, "rb")
    return child
