"""compose.yaml as Compose reads it, and its topology as plain processes."""

import asyncio
import json
import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import aiohttp
import pytest
import yaml

from tests.support.agent import Agent
from tests.support.gateways import Gateway, token, token_entry
from tests.support.processes import GATEWAY, NPM_BIN, ROOT, eventually, free_port, run

REPLICAS = ("gateway-1", "gateway-2")


@pytest.fixture(scope="module")
def services():
    command = ["docker-compose", "-f", ROOT / "deploy/compose.yaml", "config", "--format", "json"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


def mounted(service, target):
    """The file of the repository that a container sees at `target`."""
    for volume in service["volumes"]:
        if volume["type"] == "bind" and Path(target).is_relative_to(volume["target"]):
            return Path(volume["source"], Path(target).relative_to(volume["target"]))
    raise AssertionError(f"nothing is mounted at {target}")


def replaced(text, changes):
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, str(new))
    return text


def test_every_mount_exists_and_only_loopback_is_published(services):
    for service in services.values():
        binds = [each for each in service.get("volumes", []) if each["type"] == "bind"]
        assert all(Path(each["source"]).exists() and each["read_only"] for each in binds)
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
    beside_redis = {name for name, each in services.items() if "ledger" in each["networks"]}
    assert beside_redis == {"redis", *REPLICAS}
    assert list(services["redis"]["networks"]) == ["ledger"]
    assert services["gateway-1"] == services["gateway-2"]


async def test_prometheus_scrapes_each_replica_and_grafana_gets_the_dashboards(services):
    prometheus, grafana = services["prometheus"], services["grafana"]
    file = mounted(prometheus, prometheus["command"][0].removeprefix("--config.file="))
    done = await run("promtool", "check", "config", file)
    assert done.returncode == 0 and "1 rule files found" in done.stdout, done.stdout + done.stderr
    (job,) = yaml.safe_load(file.read_text())["scrape_configs"]
    assert job["static_configs"] == [{"targets": [f"{name}:9464" for name in REPLICAS]}]

    def provisioned(name):
        return yaml.safe_load(mounted(grafana, f"/etc/grafana/provisioning/{name}").read_text())

    (provider,) = provisioned("dashboards/gateway.yaml")["providers"]
    assert (mounted(grafana, provider["options"]["path"]) / "coherence.json").is_file()
    (source,) = provisioned("datasources/prometheus.yaml")["datasources"]
    assert (source["type"], source["url"]) == ("prometheus", "http://prometheus:9090")


@pytest.fixture
async def topology(services, processes, tmp_path, http):
    """The shipped files, with only addresses, paths and the placeholder token changed."""
    redis, nginx = free_port(), free_port()
    place = ("--bind", "127.0.0.1", "--port", redis, "--dir", tmp_path)
    processes.start(*services["redis"]["command"], *place, port=redis)

    replicas, addresses = [], {"listen 8080": f"listen 127.0.0.1:{nginx}"}
    for name in REPLICAS:
        front, admin = (f"127.0.0.1:{free_port()}" for _ in range(2))
        shipped = mounted(services[name], "/etc/coherence-gateway/gateway.yaml").read_text()
        changes = {"0.0.0.0:8080": front, "0.0.0.0:9464": admin, "/data": tmp_path}
        changes |= {"redis:6379": f"127.0.0.1:{redis}", "0" * 64: token_entry("alice")["sha256"]}
        replica = Gateway(http, tmp_path / f"{name}.yaml", f"http://{front}", f"http://{admin}")
        replica.config.write_text(replaced(shipped, changes))
        replica.log, addresses[f"{name}:8080"] = tmp_path / f"{name}.log", front
        path = {"PATH": f"{NPM_BIN}{os.pathsep}{os.environ['PATH']}"}
        command = (*GATEWAY, "serve", "-c", replica.config)
        replica.process = processes.start(*command, log=replica.log, env=path)
        replicas.append(replica)

    shipped = mounted(services["nginx"], "/etc/nginx/conf.d/default.conf").read_text()
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    folders = "".join(f"{kind}_temp_path {tmp_path / kind};" for kind in kinds)
    (tmp_path / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {tmp_path}/nginx.pid; events {{}}\n"
        f"http {{ access_log off; {folders}\n{replaced(shipped, addresses)} }}"
    )
    log = tmp_path / "nginx.log"
    processes.start("nginx", "-e", log, "-c", tmp_path / "nginx.conf", port=nginx, log=log)

    async def ready():
        with suppress(aiohttp.ClientError):
            return [await replica.status("/readyz") for replica in replicas] == [200, 200]

    await eventually(ready, 60)
    alice = Agent(http, f"http://127.0.0.1:{nginx}/mcp", token("alice"))
    return SimpleNamespace(replicas=replicas, alice=alice, memory=tmp_path / "memory.jsonl")


async def create(agent, name, *observations):
    entity = {"name": name, "entityType": "fact", "observations": observations}
    return await agent.call("create_entities", entities=[entity])


async def add(agent, fact):
    return await agent.call(
        "add_observations", observations=[{"entityName": "Log", "contents": [fact]}]
    )


async def test_two_replicas_behind_nginx_lose_nothing_and_one_can_stop(topology):
    alice, (first, _) = topology.alice, topology.replicas
    await create(alice, "Log")
    replies = await asyncio.gather(*(add(alice, f"fact {n}") for n in range(40)))
    assert [reply.outcome for reply in replies] == ["applied"] * 40
    assert len(json.loads(topology.memory.read_text())["observations"]) == 40
    for replica in topology.replicas:
        assert await replica.metric("coherence_writes_total", outcome="applied") >= 20
        assert "Redis has" not in replica.log.read_text()

    revision = (await alice.call("open_nodes", names=["Log"])).revision
    deletions = ([{"entityName": "Log", "observations": [f"fact {n}"]}] for n in range(2))
    rivals = (alice.call("delete_observations", deletions=d, if_match=revision) for d in deletions)
    assert sorted(r.outcome for r in await asyncio.gather(*rivals)) == ["applied", "conflict"]

    for headers, status in [
        ({"Authorization": None}, 401),
        ({"Authorization": "Bearer " + "x" * 20_000}, 401),
        ({"Host": "elsewhere.example.com"}, 421),
    ]:
        assert (await alice.call("read_graph", _headers=headers)).status == status
    assert (await create(alice, "Large", "x" * 1_500_000)).outcome == "applied"

    first.process.terminate()
    assert await asyncio.to_thread(first.process.wait, 60) == 0
    assert [(await add(alice, f"later {n}")).outcome for n in range(4)] == ["applied"] * 4


async def test_nginx_does_not_resend_a_write_that_reached_a_replica(topology):
    first, _ = topology.replicas
    first.process.send_signal(signal.SIGSTOP)
    writes = [asyncio.create_task(create(topology.alice, name)) for name in ("one", "two")]
    await asyncio.wait(writes, return_when=asyncio.FIRST_COMPLETED)
    first.process.kill()
    assert sorted(reply.status for reply in await asyncio.gather(*writes)) == [200, 502]
    assert len(topology.memory.read_text().split("\n")) == 1
