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

sys.path.insert(0, os.getcwd())


def preload():
    """Returns the generators that each fork must seed anew, or all would make the same ids."""
    for module in pkgutil.walk_packages(["gateway"], "gateway."):
        if not module.name.endswith("__main__"):
            import_module(module.name)
    generators = [each for each in gc.get_objects() if isinstance(each, random.Random)]
    gc.freeze()
    return generators


def next_request(requests):
    """Returns only in the new process, with what it is to run."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        _, descriptors, _, _ = socket.recv_fds(requests, 1, 4)
        if not descriptors:
            os._exit(0)
        if not os.fork():
            break
        for each in descriptors:
            os.close(each)
    requests.close()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    with socket.socket(fileno=descriptors.pop()) as link, link.makefile("rw", 1) as lines:
        asked = json.loads(lines.readline())
        pid = os.fork()
        if not pid:
            os.setsid()
            print(os.getpid(), file=lines, flush=True)
        for number, each in enumerate(descriptors):
            if not pid:
                os.dup2(each, number)
            os.close(each)
        if not pid:
            return asked
        try:  # The test is not its parent, and so has its exit status from here.
            print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), file=lines, flush=True)
        finally:
            os._exit(0)


if __name__ == "__main__":
    generators = preload()
    asked = next_request(socket.socket(fileno=int(sys.argv[1])))
    for generator in generators:
        generator.seed()
    os.chdir(asked["cwd"])
    os.environ.clear()
    os.environ.update(asked["env"])
    tempfile.tempdir = None
    sys.argv[1:] = asked["arguments"]
    runpy.run_module("gateway", run_name="__main__", alter_sys=True)
