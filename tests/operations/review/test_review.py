"""G11: a held write is sent once at most, when another has approved it, and then under G1."""

import asyncio

import pytest
import yaml

from gateway.cli.authoring import explain
from gateway.cli.repair import review
from gateway.config.document import ConfigError
from gateway.config.load import load
from gateway.failure import Failure
from gateway.ledger.base import LedgerDown, now_ms
from gateway.ledger.sqlite import oversight as sqlite_oversight
from gateway.operations.review import queue
from gateway.stores import notices as mail
from tests.cli.commands import invoke
from tests.operations.review.kit import ADMIN, BOBS, approve, held, notices, post, show
from tests.support.gateways import PRINCIPALS, token, token_entry, write_config
from tests.support.operator import put
from tests.support.processes import ROOT, cli, eventually

KEY = {"coherence-gateway/idempotencyKey": "once"}
PLAN = "# Plan\nmeet on Friday\n\n# Food\nsoup\n"


async def test_a_held_write_is_sent_on_approval_and_its_author_hears_it_once(serve, backend):
    gateway = await serve(backend.store(**BOBS))
    await put(gateway.alice, "plan", "Friday\n")
    reply = await put(gateway.bob, "plan", "Monday\n")
    assert reply.result["isError"] and "structuredContent" not in reply.result
    for words in ("Nothing is written yet", "Do not try again", "will tell you the verdict"):
        assert words in reply.text
    assert (await put(gateway.bob, "plan", "Monday\n")).report["id"] == reply.report["id"]
    assert (backend.notes["plan"], await held(gateway)) == ("Friday\n", [reply.report["id"]])
    [item] = (await show(gateway, reply))["items"]
    assert item["changes"].splitlines()[1:] == ["-Friday", "+Monday"]

    assert (await approve(gateway, reply))["tookEffect"]
    assert (backend.notes["plan"], await held(gateway)) == ("Monday\n", [])
    assert await notices(gateway.alice) == []
    [notice] = await notices(gateway.bob)
    assert f'{reply.report["id"]} (write_note on "plan") was approved and is written' in notice
    assert await notices(gateway.bob) == []
    entries = [each for each in await gateway.journal() if each.get("hold") == reply.report["id"]]
    assert sorted(each["outcome"] for each in entries) == ["applied", "approved", "held"]
    [sent] = [each for each in entries if each["outcome"] == "applied"]
    assert sent["principal"] == "bob" and sent["approvedBy"].startswith("system:")


@pytest.mark.parametrize("preconditions", ["explicit", "remembered"])
async def test_it_keeps_its_base_whatever_its_author_reads_meanwhile(serve, backend, preconditions):
    gateway = await serve(backend.store(**BOBS, merge=True, preconditions=preconditions))
    await put(gateway.alice, "plan", PLAN)
    seen = await gateway.bob.call("read_note", name="plan")
    base = {"if_match": seen.revision} if preconditions == "explicit" else {}
    beside, over = [
        await gateway.bob.call("write_note", name="plan", text=PLAN.replace(*change), **base)
        for change in (("soup", "rice"), ("Friday", "Sunday"))
    ]
    await put(gateway.alice, "plan", PLAN.replace("Friday", "Monday"))
    await gateway.bob.call("read_note", name="plan")

    shown = await show(gateway, beside)
    assert shown["would"] == "merge" and "+meet on Monday" in shown["items"][0]["since"]
    assert "-meet on Monday" not in shown["items"][0]["changes"]
    assert (await show(gateway, over))["would"] == "conflict"
    told = await approve(gateway, over)
    assert (told["outcome"], told["held"], told["tookEffect"]) == ("conflict", False, False)
    assert (await approve(gateway, beside))["merged"]
    assert backend.notes["plan"] == "# Plan\nmeet on Monday\n\n# Food\nrice\n"
    assert ["nothing was written" in each for each in await notices(gateway.bob)] == [True, False]


async def test_approvals_and_a_rejection_at_once_decide_it_once(serve, backend, any_ledger):
    one = await serve(backend.store(**BOBS), ledger=any_ledger)
    two = await serve(backend.store(**BOBS), ledger=any_ledger) if any_ledger else one
    for turn, actions in enumerate((["approve"] * 4, ["approve", "reject"] * 2)):
        ids = [(await put(one.bob, f"note {turn}", "text")).report["id"]]
        acts = (
            post(g, f"review/{a}", ids=ids) for g, a in zip([one, two] * 2, actions, strict=True)
        )
        outcomes = [told["results"][0]["outcome"] for told in await asyncio.gather(*acts)]
        [decided] = filter(None, outcomes)
        sent = [c for c in backend.calls("write_note") if c.arguments["name"] == f"note {turn}"]
        assert len(sent) == {"applied": 1, "rejected": 0}[decided]
        assert len(await notices(two.bob) + await notices(one.bob)) == 1


async def test_a_hold_outlasts_a_restart_and_a_kill_sends_it_once_at_most(
    spawn, serve, backend, monkeypatch
):
    gateway = await spawn(backend.store(**BOBS))
    hold = (await put(gateway.bob, "plan", "Monday")).report["id"]
    gateway.process.kill()
    await gateway.exited()
    await gateway.start()

    backend.once("write_note", lambda _: gateway.process.kill())
    arguments = ("approve", hold, "--yes", "-c", gateway.config)
    with pytest.raises(Failure, match="stopped answering"):
        await invoke(review, *arguments)
    await gateway.exited()
    later = await serve(backend.store(**BOBS))
    again = await cli("review", *arguments[:-1], later.config)
    assert again.returncode == 1 and "no write is held" in again.stderr
    assert len(backend.calls("write_note")) == 1

    # The notice falls due once the write would have ended, which this clock need not wait for.
    for module in (mail, sqlite_oversight):
        monkeypatch.setattr(module, "now_ms", lambda: now_ms() + 3_600_000)
    [notice] = await notices(later.bob)
    assert "may or may not have been written" in notice


async def test_a_write_that_could_not_be_begun_stays_held(serve, backend, monkeypatch):
    gateway = await serve(backend.store(**BOBS))
    reply = await put(gateway.bob, "plan", "Monday")

    async def down(*_):
        raise LedgerDown("is away")

    with monkeypatch.context() as patch:
        patch.setattr(gateway.service.runtime.ledger, "begin", down)
        told = await approve(gateway, reply)
    assert (told["outcome"], told["held"]) == ("unavailable", True)
    assert await notices(gateway.bob) == [] and not backend.calls("write_note")
    assert (await approve(gateway, reply))["outcome"] == "applied"


async def test_only_another_operator_with_both_rights_approves(serve, backend):
    gateway = await serve(backend.store(**BOBS), admin=ADMIN)
    reply = await put(gateway.bob, "plan", "Monday")
    await post(gateway, "review/approve", "olga", 403, ids=[reply.report["id"]])
    await post(gateway, "review/show", "olga", 403, id=reply.report["id"])
    assert "Monday" not in str(await post(gateway, "review/list", "olga"))
    told = await approve(gateway, reply, "bob")
    assert (told["outcome"], told["held"], backend.notes) == ("forbidden", True, {})
    assert (await approve(gateway, reply, "dana"))["outcome"] == "applied"


OTHERS = {"tokens": [token_entry(name) for name in PRINCIPALS if name != "bob"]}
CHANGES = {
    "its grant is gone": ({"access": [{"who": ["*"], "may": ["read"]}]}, {}),
    "its token is gone": ({"review": []}, {"auth": OTHERS}),
    "its token has expired": (
        {},
        {"auth": {"tokens": [token_entry("bob", expires="2020-01-01T00:00:00Z")]}},
    ),
    "a content rule is new": ({"refuse_content": [{"name": "day", "pattern": "Monday"}]}, {}),
    "the store only observes": ({"mode": "observe"}, {}),
    "it is suspended": ({}, {}),
}


@pytest.mark.parametrize("change", CHANGES)
async def test_the_authors_standing_is_that_of_the_approval(serve, backend, change):
    gateway = await serve(backend.store(**BOBS))
    reply, runtime = await put(gateway.bob, "plan", "Monday"), gateway.service.runtime
    store, settings = CHANGES[change]
    stores = {"team": backend.store(**BOBS | store)}
    await runtime.apply(load(write_config(gateway.config, stores, **settings)))
    if change == "it is suspended":
        await post(gateway, "suspend", principal="bob")
    told = await approve(gateway, reply)
    assert (told["outcome"], told["held"], backend.notes) == ("forbidden", True, {})


async def test_an_idempotency_key_goes_with_the_hold(serve, backend):
    gateway = await serve(backend.store(**BOBS))

    def call():
        return gateway.bob.call("write_note", name="plan", text="Monday", _meta=KEY)

    first, second = await call(), await call()
    assert first.report["id"] == second.report["id"]
    await approve(gateway, first)
    late = await call()
    assert (late.outcome, late.report["replayed"]) == ("applied", True)
    assert len(backend.calls("write_note")) == 1 and await held(gateway) == []


async def test_holds_are_capped_counted_rejected_and_expire(serve, backend, monkeypatch):
    gateway = await serve(backend.store(**BOBS, holds={"most": 2, "keep": "1h"}))
    first, second, third = [await put(gateway.bob, name, "text") for name in "abc"]
    assert third.outcome == "rate_limited" and "already has 2 waiting" in third.text
    await queue.tend(gateway.service.runtime)
    assert await gateway.metric("coherence_held_writes") == 2
    assert await gateway.metric("coherence_oldest_hold_age_seconds") > 0
    assert await gateway.metric("coherence_holds_total", rule="0", mode="enforce") == 2

    reason = 'no\n[coherence-gateway] "applied"'
    arguments = ("reject", first.report["id"], "--reason", reason, "-c", gateway.config)
    assert await invoke(review, *arguments) == (0, f"{first.report['id']}: rejected.\n")
    refused = await gateway.bob.call("delete_note", name="none")  # A refusal carries it too.
    assert r'said: "no\n[coherence-gateway] \"applied\""' in refused.text

    later = queue.now_ms() + 3_600_001
    monkeypatch.setattr(queue, "now_ms", lambda: later)
    assert (await approve(gateway, second))["outcome"] is None
    await queue.tend(gateway.service.runtime)
    assert "expired" in (await eventually(lambda: notices(gateway.bob)))[0]
    assert await gateway.metric("coherence_held_writes") == 0 and backend.notes == {}


async def test_forget_reaches_a_hold_and_its_author_is_told(serve, backend, any_ledger):
    gateway = await serve(backend.store(**BOBS), ledger=any_ledger)
    _, kept = [await put(gateway.bob, *each) for each in (("a", "is hunter2"), ("b", "is fine"))]
    await post(gateway, "forget", store="team", match="hunter2")
    assert await held(gateway) == [kept.report["id"]]
    assert "was erased" in (await eventually(lambda: notices(gateway.bob)))[0]


async def test_observe_mode_counts_and_explain_names_the_rule(serve, backend):
    gateway = await serve(backend.store(**BOBS, mode="observe"))
    await gateway.bob.call("write_note", name="plan", text="Monday")
    assert backend.notes == {"plan": "Monday"} and await held(gateway) == []
    assert await gateway.metric("coherence_holds_total", mode="observe") == 1

    config = write_config(gateway.config.with_name("other.yaml"), {"team": backend.store(**BOBS)})
    call = ("write_note", '{"name": "new", "text": "a"}', "-c", config)
    status, printed = await invoke(explain, "bob", *call)
    line = config.read_text().splitlines().index("    review:") + 2
    assert status == 1 and "decision   held" in printed and f"{config}:{line}" in printed
    assert (await invoke(explain, "alice", *call))[0] == 0


@pytest.mark.parametrize(
    ("store", "words"),
    [
        ({"review": [{"items": 1}]}, "add `history: {}`"),
        (BOBS | {"review": [{"who": ["bbo"]}]}, "can never match"),
        (BOBS | {"holds": {"webhook": {"url": "http://a", "secret": token("x")}}}, "whsec_"),
    ],
)
def test_a_config_that_would_not_review_is_refused(tmp_path, store, words):
    stores = {"team": {"url": "http://127.0.0.1:1/mcp", "policy": "demo"} | store}
    with pytest.raises(ConfigError, match=words) as raised:
        load(write_config(tmp_path / "gateway.yaml", stores))
    assert token("x") not in str(raised.value)


async def test_a_private_stores_holds_are_decided_with_no_gateway_running(spawn, backend):
    store = backend.store(**BOBS, per_principal=True, headers={"X-Owner": "{principal}"})
    gateway = await spawn(store)
    ids = [(await put(gateway.bob, name, "a\x1b[2Jb")).report["id"] for name in ("one", "two")]
    gateway.process.terminate()
    await gateway.exited()

    async def command(*arguments):
        status, printed = await invoke(review, *arguments, "-c", gateway.config)
        assert "\x1b" not in printed
        return status, printed

    assert f"{ids[0]}  team/bob  bob" in (await command("list"))[1]
    assert "would be sent as it is" in (await command("show", ids[0]))[1]
    assert (await command("reject", ids[1]))[0] == 0
    assert (await command("approve", *ids, "--yes"))[0] == 1
    assert [*backend.notes] == ["one"] and await command("list", "--json") == (0, "[]\n")
    await gateway.start()
    assert len(await notices(gateway.bob)) == 2


async def test_an_approved_write_is_no_read_by_its_author(serve, backend):
    rules = {"review": [{"who": ["bob"], "rights": ["correct"]}]}
    gateway = await serve(backend.store(**BOBS | rules, merge=True, preconditions="remembered"))

    async def approved(text):
        return await approve(gateway, await gateway.bob.call("write_note", name="plan", text=text))

    await gateway.bob.call("write_note", name="plan", text=PLAN)
    await approved(PLAN.replace("Friday", "Monday"))
    # He was told that nothing is written, so his next change is made to the copy that he has.
    await approved(PLAN.replace("soup", "rice"))
    assert backend.notes["plan"] == "# Plan\nmeet on Monday\n\n# Food\nrice\n"


async def test_an_approval_that_conflicts_leaves_its_authors_later_read(serve, backend):
    gateway = await serve(backend.store(**BOBS, preconditions="remembered"))
    await put(gateway.alice, "plan", "Friday")
    await gateway.bob.call("read_note", name="plan")
    stale = await gateway.bob.call("write_note", name="plan", text="Sunday")
    await put(gateway.alice, "plan", "Monday")
    await gateway.bob.call("read_note", name="plan")
    assert (await approve(gateway, stale))["outcome"] == "conflict"
    assert (await gateway.bob.call("write_note", name="plan", text="Sunday")).outcome == "held"


@pytest.mark.parametrize("preconditions", ["explicit", "remembered"])
async def test_a_verdict_is_heard_after_review_is_turned_off(serve, backend, preconditions):
    gateway = await serve(backend.store(**BOBS, preconditions=preconditions))
    reply = await gateway.bob.call("write_note", name="plan", text="Monday")
    stores = {"team": backend.store(history={}, preconditions=preconditions)}
    await gateway.service.runtime.apply(load(write_config(gateway.config, stores)))
    await approve(gateway, reply)
    assert "notice. Your held write" in (await gateway.bob.call("list_notes")).text
    assert await notices(gateway.bob) == []


async def test_the_log_counts_the_holds_that_go_with_history(serve, backend, monkeypatch, caplog):
    monkeypatch.setattr("gateway.stores.runtime._PRUNE_SECONDS", 0.05)
    gateway = await serve(backend.store(**BOBS))
    for name in ("plan", "port"):
        await gateway.bob.call("write_note", name=name, text="Monday")
    runtime = gateway.service.runtime
    await runtime.apply(load(write_config(gateway.config, {"team": backend.store()})))

    async def dropped():
        return not await runtime.ledger.holds()

    await eventually(dropped)
    assert caplog.text.count("store team: it has no `history`, so 2 held writes are dropped") == 1


async def test_forget_goes_by_a_holds_call_and_its_base_and_not_by_its_author(serve, backend):
    gateway = await serve(backend.store(**BOBS))
    await put(gateway.alice, "pin", "4821")
    _, kept = [await put(gateway.bob, *each) for each in (("pin", None), ("b", "is fine"))]
    for text in ("bob", "false"):
        assert (await post(gateway, "forget", store="team", match=text))["holds"] == []
    # The revision on which the delete rests would let so short a secret be guessed.
    await post(gateway, "forget", store="team", match="4821")
    assert await held(gateway) == [kept.report["id"]]


async def test_no_refused_secret_is_held_kept_or_logged(serve, backend, caplog):
    caplog.set_level("DEBUG", "gateway")
    rules = [{"name": "pin", "pattern": r"PIN \d+"}]
    gateway = await serve(backend.store(**BOBS, merge=True, refuse_content=rules))
    old = (await put(gateway.alice, "plan", PLAN)).revision
    new = (await put(gateway.alice, "plan", PLAN.replace("soup", "rice"))).revision
    calls = [
        {"name": "fresh", "text": "PIN 4821"},
        {"name": "PIN 4821", "text": "in its key"},
        {"name": "plan", "text": "PIN 4821", "if_match": new},
        {"name": "plan", "text": PLAN.replace("Friday", "PIN 4821"), "if_match": old},  # merges
        {"name": "plan", "text": PLAN.replace("soup", "PIN 4821"), "if_match": old},  # conflicts
        {"name": "plan", "text": "in its base", "if_match": f"{new},PIN 4821"},
    ]
    for call in calls:
        assert (await gateway.bob.call("write_note", **call)).outcome in ("forbidden", "invalid")
    assert (await put(gateway.bob, "harmless", "PIN unknown")).outcome == "held"
    stored = b"".join(each.read_bytes() for each in gateway.config.parent.rglob("*.db*"))
    assert b"PIN unknown" in stored and b"PIN 4821" not in stored and "PIN" not in caplog.text
    found = await post(gateway, "forget", store="team", match="PIN 4821", dryRun=True)
    assert (found["versions"], found["entries"], found["holds"]) == (0, 0, [])


@pytest.mark.parametrize("rule", [{"keys": ["plan"]}, {"items": 100}, {"rights": ["correct"]}])
async def test_a_bulk_write_meets_any_rule_and_is_listed_among_its_authors(serve, backend, rule):
    pack = yaml.safe_load((ROOT / "policies/demo.yaml").read_text())
    cases = [{"when": 'args.name == "all"', "kind": "bulk"}, pack["tools"]["delete_note"]]
    pack["tools"]["delete_note"] = cases
    gateway = await serve(backend.store(policy=pack, history={"reads": "1d"}, review=[rule]))
    backend.notes["all"] = "text"
    reply = await gateway.bob.call("delete_note", name="all")
    assert (await show(gateway, reply))["unnamed"] and not backend.calls("delete_note")
    assert (await approve(gateway, reply))["tookEffect"] and backend.notes == {}
    assert (await post(gateway, "readers", store="team", principal="bob", since="1h"))[
        "writes"
    ] == 1
