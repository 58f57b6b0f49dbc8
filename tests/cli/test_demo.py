import json
import re
import signal

from tests.support.agent import Agent
from tests.support.gateways import Gateway
from tests.support.processes import GATEWAY, cli, eventually


async def test_the_race_loses_facts_directly_and_none_through_the_gateway(tmp_path):
    done = await cli("demo", "--exit", cwd=tmp_path, env={"TMPDIR": str(tmp_path)})
    assert (done.returncode, done.stderr) == (0, "")
    direct, guarded = (
        [*map(int, row)] for row in re.findall(r" (\d+) +(\d+) +(\d+)$", done.stdout, re.MULTILINE)
    )
    assert direct[0] == 200 and direct[1] < 200 and direct[2] == 0
    assert guarded[:2] == [200, 200] and guarded[2] > 0
    assert "conflict (stale)" in done.stdout
    assert "Console" not in done.stdout
    assert not list(tmp_path.iterdir())


async def test_it_serves_racing_agents_and_a_client_until_it_is_stopped(processes, http, tmp_path):
    log, scratch = tmp_path / "log", tmp_path / "scratch"
    scratch.mkdir()
    process = processes.start(*GATEWAY, "demo", log=log, env={"TMPDIR": str(scratch)}, cwd=scratch)
    settings = await eventually(lambda: re.search(r'(?s){"mcpServers".*}}}}', log.read_text()), 120)
    printed = log.read_text()
    gateway = Gateway(http, None, "", re.search(r"Console +(\S+)/", printed)[1])
    assert await gateway.status("/") == 200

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
