"""Real Redis servers: one alone, three as a Cluster, or a pair behind Sentinels."""

import subprocess
import time

import redis

from tests.support.processes import free_port

DURABLE = ("--appendonly", "yes", "--appendfsync", "always", "--maxmemory-policy", "noeviction")


class Redis:
    def __init__(self, processes, directory, *options):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.directory = directory / f"redis-{self.port}"
        self.directory.mkdir()
        self._processes, self._options = processes, options
        self.client = redis.Redis(port=self.port, host="127.0.0.1", decode_responses=True)
        self.start()

    def start(self):
        place = ("--bind", "127.0.0.1", "--port", self.port, "--dir", self.directory, "--save", "")
        command = ("redis-server", *place, *DURABLE, *self._options)
        self.process = self._processes.start(*command, port=self.port, log=self.directory / "log")

    def kill(self):
        self.process.kill()
        self.process.wait()


def until(check, seconds=30):
    deadline = time.monotonic() + seconds
    while not check():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def cluster(processes, directory):
    nodes = [
        Redis(processes, directory, "--cluster-enabled", "yes", "--cluster-port", free_port())
        for _ in range(3)
    ]
    addresses = [f"127.0.0.1:{node.port}" for node in nodes]
    command = ["redis-cli", "--cluster", "create", *addresses, "--cluster-yes"]
    subprocess.run(command, check=True, capture_output=True, timeout=60)
    for node in nodes:
        until(lambda node=node: node.client.cluster("info")["cluster_state"] == "ok")
    return nodes
