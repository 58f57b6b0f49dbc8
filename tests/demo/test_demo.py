import json
import re
import signal

from tests.support.agent import Agent
from tests.support.gateways import Gateway
from tests.support.processes import GATEWAY, cli, eventually, free_port


async def test_it_shows_a_race_a_merge_a_conflict_and_a_revert(tmp_path):
    done = await cli("demo", "--exit", cwd=tmp_path, env={"TMPDIR": str(tmp_path)})
    assert (done.returncode, done.stderr) == (0, "")
    race, merge, conflict, revert = re.split(r"(?m)^\d\. A ", done.stdout)[1:]
    direct, guarded = ([*map(int, row.split())] for row in re.findall(r"(?m)[ \d]+\d$", race))
    assert direct[0] == 200 and direct[1] < 200 and direct[2:] == [0, 0]
    assert guarded[:2] == [200, 200] and guarded[2] > 0
    assert "applied (merged)" in merge
    assert re.search("(?s)both edits.*Tuesday.*Page the coder", merge)
    assert "conflict (stale)" in conflict and "+Deploys go out on Monday." in conflict
    assert re.findall(r"restored (\S+)", revert) == ["oncall/rota", "deploy/runbook"]
    assert re.search("(?s)edit stays.*Monday at 10.*Roll back with", revert)
    assert "Console" not in done.stdout
    assert not list(tmp_path.iterdir())


async def test_it_serves_racing_agents_and_a_client_until_it_is_stopped(processes, http, tmp_path):
    log, scratch = tmp_path / "log", tmp_path / "scratch"
    scratch.mkdir()
    port, admin_port = free_port(), free_port()
    ports = "--port", port, "--admin-port", admin_port
    process = processes.start(
        *GATEWAY, "demo", *ports, log=log, env={"TMPDIR": str(scratch)}, cwd=scratch
    )
    settings = await eventually(lambda: re.search(r'(?s){"mcpServers".*}}}}', log.read_text()), 120)
    printed = log.read_text()
    console, key = re.search(r"Console +(\S+)/#token=(\S+)", printed).groups()
    gateway = Gateway(http, None, "", console)
    assert await gateway.status("/") == 200
    signed_in = {"Authorization": f"Bearer {key}"}
    async with http.get(f"{console}/api/v1/operator", headers=signed_in) as response:
        assert {"content", "operate"} <= set((await response.json())["may"])
    assert console == f"http://127.0.0.1:{admin_port}" and f":{port}/mcp" in settings[0]
    async with http.post(f"{console}/api/v1/review/list", json={}) as response:
        assert [hold["principal"] for hold in (await response.json())["holds"]] == [
            "contractor"
        ] * 2
    archive, _ = (await gateway.api("scans"))["stores"]
    assert (archive["loss"]["lost"], archive["loss"]["had"]) == (28, 30)
    suggested = await cli(*re.search("coherence-gateway (history .*)", printed)[1].split())
    assert "+Never roll back." in suggested.stdout and "+Skip the tests." in suggested.stdout

    team = json.loads(settings[0])["mcpServers"]["team"]
    you = Agent(http, team["url"], team["headers"]["Authorization"].removeprefix("Bearer "))
    assert (await you.call("write_note", name="mine", text="hello")).outcome == "applied"
    since = (await gateway.api("summary"))["until"]

    async def racing():
        return (await gateway.api("summary", since=since))["writes"] >= 2

    await eventually(racing)
    process.send_signal(signal.SIGINT)
    await eventually(lambda: process.poll() is not None)
    assert (process.returncode, log.read_text()) == (0, printed)
    assert not list(scratch.iterdir())
