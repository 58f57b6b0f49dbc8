"""Forks a gateway process for each request, from one that has done the imports. Usage: SOCKET_FD.

It is run in the checkout whose code it is to load. See forks.py for the other end.
"""

import gc
import json
import os
import pkgutil
import random
import runpy
import signal
import socket
import sys
import tempfile
from importlib import import_module
from pathlib import Path

sys.path.insert(0, os.getcwd())


def preload():
    """Returns the generators that each fork must seed anew, or all would make the same ids."""
    for module in pkgutil.walk_packages(["gateway"], "gateway."):
        if not module.name.endswith("__main__"):
            import_module(module.name)
    if Path("tests/support/forked_daemons.py").exists():  # A released checkout has none.
        import_module("tests.support.forked_daemons").use()
    generators = [each for each in gc.get_objects() if isinstance(each, random.Random)]
    gc.freeze()
    return generators


def next_request(requests):
    """Returns only in the new process, with what it is to run."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        _, descriptors, _, _ = socket.recv_fds(requests, 1, 6)
        if not descriptors:
            os._exit(0)
        if not os.fork():
            break
        for each in descriptors:
            os.close(each)
    requests.close()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    with socket.socket(fileno=descriptors.pop(3)) as link, link.makefile("rw", 1) as lines:
        asked = json.loads(lines.readline())
        pid = os.fork()
        if not pid:
            os.setsid()
            print(os.getpid(), file=lines, flush=True)
        for number, each in enumerate(descriptors):
            if not pid and number < 3:
                os.dup2(each, number)
            if pid or number < 3:
                os.close(each)
        if not pid:
            return asked, *descriptors[3:]
        try:  # The test is not its parent, and so has its exit status from here.
            print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), file=lines, flush=True)
        finally:
            os._exit(0)


if __name__ == "__main__":
    generators = preload()
    asked, requests, *passed = next_request(socket.socket(fileno=int(sys.argv[1])))
    for generator in generators:
        generator.seed()
    os.chdir(asked["cwd"])
    os.environ.clear()
    os.environ.update(asked["env"])
    tempfile.tempdir = None
    sys.argv[1:] = [*map(str, passed), *asked["arguments"][len(passed) :]]
    if forks := sys.modules.get("tests.support.forks"):
        forks.inherited = socket.socket(fileno=requests)
    if passed:
        del sys.modules[asked["module"]]
    runpy.run_module(asked["module"], run_name="__main__", alter_sys=True)
