"""The dashboards, and their queries on a real Prometheus."""

import json
import math
import re
import sys
import time
from itertools import combinations

import pytest
import yaml

from gateway.operations.actions import suspend
from gateway.operations.review import queue
from gateway.stores import runtime
from gateway.stores.scan import schedule
from tests.admin.scenes import clash, leave_in_doubt, update, write
from tests.grafana.test_alerts import RULES, rules
from tests.support.backend import Backend, result
from tests.support.gateways import server_filesystem
from tests.support.operator import revert
from tests.support.processes import ROOT, eventually, free_port, run

FILES = sorted((ROOT / "grafana/dashboards").glob("*.json"))
BOARDS = {file.stem: json.loads(file.read_text()) for file in FILES}
QUIET = ("Server errors", "Outcomes not recorded", "Failures to prune", "Items lost")
PANELS = {panel["title"]: panel for board in BOARDS.values() for panel in board["panels"]}


async def test_the_committed_dashboards_are_what_the_generator_writes(tmp_path):
    done = await run(sys.executable, "grafana/generate.py", tmp_path)
    assert done.returncode == 0, done.stderr
    written = {file.stem: json.loads(file.read_text()) for file in tmp_path.iterdir()}
    assert written == BOARDS, "run `make dashboards`"


@pytest.mark.parametrize("name", ["coherence", "operations"])
def test_every_panel_has_a_unit_a_description_the_variables_and_a_place_of_its_own(name):
    board = BOARDS[name]
    assert [each["name"] for each in board["templating"]["list"]] == ["datasource", "store"]
    for panel in board["panels"]:
        assert PANELS[panel["title"]] is panel
        assert panel["description"] and panel["fieldConfig"]["defaults"]["unit"]
        for target in panel["targets"]:
            assert target["datasource"]["uid"] == panel["datasource"]["uid"] == "${datasource}"
            assert not re.search(
                r'coherence_(?!config_ok|suspended|actions|prune)\w++(?!{store=~"\$store")',
                target["expr"],
            )
    places = [panel["gridPos"] for panel in board["panels"]]
    assert all(place["x"] + place["w"] <= 24 for place in places)
    for a, b in combinations(places, 2):
        assert any(a[p] + a[s] <= b[p] or b[p] + b[s] <= a[p] for p, s in ("xw", "yh"))


class Prometheus:
    def __init__(self, processes, http, directory, targets):
        config = {
            "global": {"scrape_interval": "250ms", "evaluation_interval": "500ms"},
            "rule_files": [str(RULES)],
            "scrape_configs": [{"job_name": "gateway", "static_configs": [{"targets": targets}]}],
        }
        (directory / "prometheus.yaml").write_text(yaml.safe_dump(config))
        self.http, self.port = http, free_port()
        processes.start(
            "prometheus",
            f"--config.file={directory}/prometheus.yaml",
            f"--storage.tsdb.path={directory}/tsdb",
            "--scrape.discovery-reload-interval=100ms",
            f"--web.listen-address=127.0.0.1:{self.port}",
            port=self.port,
        )

    async def values(self, expression, store=".*", graph=False):
        """Each series' finite values, with the variables filled in as Grafana would."""
        for name, value in (("$store", store), ("$__rate_interval", "5m"), ("$__range", "10m")):
            expression = expression.replace(name, value)
        now = time.time()
        span = {"start": now - 4, "end": now, "step": 1} if graph else {}
        url = f"http://127.0.0.1:{self.port}/api/v1/query{'_range' if graph else ''}"
        async with self.http.post(url, data={"query": expression, **span}) as response:
            if response.status == 503:  # It is still starting.
                return []
            assert response.status == 200, await response.text()
            found = (await response.json())["data"]["result"]
        points = (point for each in found for point in each.get("values") or [each["value"]])
        return [float(value) for _, value in points if math.isfinite(float(value))]

    async def panel(self, title, store=".*"):
        return await self.values(PANELS[title]["targets"][0]["expr"], store)


@pytest.fixture
async def trial():
    server = await Backend().start()
    server.tools[-1]["inputSchema"] = {"type": "no such type"}
    yield server
    await server.stop()


async def assert_queries_have_data(prometheus):
    for title, panel in PANELS.items():
        for target in panel["targets"]:
            values = await prometheus.values(target["expr"], graph=target["range"])
            assert values, title
            assert (max(values) > 0) == (title not in QUIET), title

    # Prometheus extrapolates a little, and differently for each replica.
    assert await prometheus.panel("Conflict rate") == [pytest.approx(3 / 13, rel=0.2)]
    assert await prometheus.panel("Conflict rate", "trial") == [pytest.approx(1 / 3, rel=0.2)]
    assert await prometheus.panel("Conflicts refused") == [2]
    assert await prometheus.panel("Merged") == await prometheus.panel("Suspended now") == [1]
    assert await prometheus.panel("Would have been refused", "team") == [0]
    assert await prometheus.panel("In doubt now") == await prometheus.panel("Tools withheld") == [1]
    assert len(await prometheus.panel("Conflicts by reason")) == 2

    for name, rule in rules().items():
        for selector in re.findall(r"coherence_\w+(?:{.*?})?", rule["expr"]):
            assert await prometheus.values(selector), name


async def test_every_query_has_data_from_two_replicas_under_conflict(
    serve, backend, trial, redis_server, processes, http, tmp_path, monkeypatch
):
    # It takes five seconds to find its targets, so it starts before they do.
    admins = [f"127.0.0.1:{free_port()}" for _ in range(2)]
    prometheus = Prometheus(processes, http, tmp_path, admins)
    monkeypatch.setattr(runtime, "_PRUNE_SECONDS", 0.5)
    monkeypatch.setattr(schedule, "LOOK_SECONDS", 0.5)
    stores = {
        "team": backend.store(
            timeouts={"settle": 120},
            history={},
            merge=True,
            review=[{"keys": ["risky"]}],
        ),
        "files": server_filesystem(tmp_path / "files", history={"scan": "1h"}, shared=True),
        "trial": trial.store(mode="observe", prefix="trial_"),
    }
    ledger = {"url": redis_server.url}
    one, two = [await serve(stores, ledger=ledger, admin={"listen": each}) for each in admins]

    async def scraped(expression, value):
        return await prometheus.values(expression) == [value]

    await eventually(lambda: scraped("sum(up)", 2), 60)

    # Each event happens once, so it shows only because its series started at zero.
    told = await clash(one.alice, two.bob)
    await write(two.bob, "plan", "Sunday", told.revision)
    await clash(two.agent("alice", "/mcp/trial"), one.agent("bob", "/mcp/trial"))
    backend.notes["plan"] = "by hand"
    await update(one.alice, "plan", "Monday")
    backend.once("write_note", lambda _: result({"saved": True}))
    await write(two.alice, "dropped", "text")
    await write(one.carol, "plan", "never read")
    seen = (await write(one.alice, "list", "a\nb\nc\n")).revision
    await update(one.alice, "list", "A\nb\nc\n")
    await write(two.carol, "list", "a\nb\nC\n", seen)
    await write(two.bob, "risky", "text")
    await revert(one, principal="carol")
    await suspend(two.service.runtime, "operator", "carol", True)
    await one.agent(None).call("list_notes")
    for replica in (one, two):
        await queue.tend(replica.service.runtime)
    team = one.service.runtime.stores["team"]
    team.timeouts = team.timeouts.model_copy(update={"write": 1})  # for this write alone
    answer = await leave_in_doubt(one.alice, backend)
    await eventually(lambda: scraped("sum(coherence_writes_in_doubt)", 2))
    await eventually(lambda: scraped("sum(coherence_writes_total)", 16))
    await eventually(
        lambda: scraped('count(coherence_journal_oldest_entry_age_seconds{store!="files"} > 0)', 4)
    )
    await eventually(lambda: prometheus.panel("Since the last scan"))
    await eventually(lambda: prometheus.panel("Oldest hold", "team"))

    # On a busy machine a scrape may time out, which hides its series until the next one.
    deadline = time.monotonic() + 20
    while True:
        try:
            await assert_queries_have_data(prometheus)
            break
        except AssertionError:
            if time.monotonic() > deadline:
                raise
    firing = 'count(ALERTS{alertstate="firing",alertname=~".*(Drift|InDoubt|NotApplied)"})'
    await eventually(lambda: scraped(firing, 3))
    answer.set()
