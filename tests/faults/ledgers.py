"""The replicated ledgers of a run, and how each replaces a master. These methods block."""

import re
import subprocess
import time

from tests.support.processes import free_port
from tests.support.redis import Redis, Sentinels, until

# Entries stay legible in the append-only files, which tell what a failover has lost.
_LEGIBLE = ("--rdbcompression", "no", "--auto-aof-rewrite-percentage", 0)
_ON_DISK = re.compile(
    rb'("entry":)?\{"id":"\w+","store":"\w+","principal":"\w+","tool":"\w+","outcome":"(\w+)",'
    rb'"keys":\["[^"]+"\],"traceId":"(\w+)"'
)


class Watched(Sentinels):
    """Every connection to a node goes through its wire, and a gateway's has its number for name."""

    def __init__(self, processes, directory, wires):
        options = ("--min-replicas-to-write", 1, *_LEGIBLE)
        super().__init__(processes, directory, *options, wires=wires)
        self.wires = dict(zip(self.nodes, wires, strict=True))

    def setting(self, replica):
        return self.ledger | {"url": f"{self.ledger['url']}?client_name=gateway-{replica}"}

    def master_of(self, _):
        return until(lambda: self.master)

    def order_failover(self):
        until(lambda: self.clients[0].sentinel_failover(self.NAME))

    def successor(self, old, _):
        return until(lambda: (found := self.master) is not old and found)

    def rejoin(self, old, new):
        old.start("--replicaof", "127.0.0.1", new.announced)
        self.wait_until_whole()


class Cluster:
    """Three masters, each with a replica."""

    def __init__(self, processes, directory):
        options = ("--cluster-enabled", "yes", "--cluster-node-timeout", 2000, *_LEGIBLE)
        options += ("--repl-diskless-sync-delay", 0, "--cluster-replica-validity-factor", 0)
        self.nodes = [
            Redis(processes, directory, *options, "--cluster-port", free_port()) for _ in range(6)
        ]
        addresses = [f"127.0.0.1:{node.port}" for node in self.nodes]
        create = ["--cluster", "create", *addresses, "--cluster-replicas", "1", "--cluster-yes"]
        subprocess.run(["redis-cli", *create], check=True, capture_output=True, timeout=60)
        self.wait_until_whole()

    def setting(self, replica):
        return {"url": self.nodes[replica].url}

    def master_of(self, store, but=None):
        client = next(node for node in self.nodes if node is not but).client
        slot = client.execute_command("CLUSTER KEYSLOT", store)
        ranges = client.execute_command("CLUSTER", "SLOTS")
        port = next(master[1] for low, high, master, *_ in ranges if low <= slot <= high)
        return next(node for node in self.nodes if node.port == port)

    def successor(self, old, store):
        return until(lambda: (found := self.master_of(store, but=old)) is not old and found)

    def rejoin(self, old, _):
        old.start()
        self.wait_until_whole()

    def wait_until_whole(self):
        def whole():
            links = [n.client.info("replication").get("master_link_status") for n in self.nodes]
            states = {node.client.cluster("info")["cluster_state"] for node in self.nodes}
            return links.count("up") == 3 and states == {"ok"}

        until(whole)
        time.sleep(1)  # for every node to hear who follows whom


def _on_disk(node):
    """Each (trace, outcome) in a node's append-only files. An intent's outcome is None."""
    found = set()
    for file in (node.directory / "appendonlydir").iterdir():
        for match in _ON_DISK.finditer(file.read_bytes()):
            found.add((match[3].decode(), None if match[1] else match[2]))
    return found


def forgotten(old, new, recent):
    """A node that began with a copy of another's state has no trace of older intents."""
    kept = _on_disk(new)
    known = {trace for trace, _ in kept} - recent
    lost = _on_disk(old) - kept
    return {trace for trace, outcome in lost if outcome or trace not in known}
