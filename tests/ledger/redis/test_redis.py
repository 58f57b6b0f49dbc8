"""What only Redis can do wrong: be shared, be out of reach, and forget."""

import asyncio
import contextlib
import logging
import re
import signal
import subprocess
import time
from itertools import cycle

import pytest
import yaml

from gateway.ledger.base import Fence, LedgerDown, LedgerUnusable, Lock, Turn
from gateway.ledger.redis import locks
from gateway.ledger.rows import NO_STORE, Binding, slot
from tests.ledger.kit import (
    begin,
    begun,
    closing,
    entries,
    entry,
    finish,
    held,
    ids,
    intent,
    waiting,
    write,
)
from tests.support.processes import ROOT, eventually, free_port
from tests.support.redis import Redis, Sentinels, until

CHANNEL = "coherence:{team}:meta:wake:0"
SERIAL = yaml.safe_load((ROOT / "policies/demo.yaml").read_text()) | {"isolation": "serial"}


async def status(ledger, check, hold=1):
    """Ask as the gateway does, until the ledger answers and `check` holds."""

    async def ask():
        try:
            return check(found := await ledger.status("team", hold)) and found
        except LedgerDown:
            return None

    return await eventually(ask, 60)


async def assert_paused_then_well(ledger, lost_at, lock):
    await status(ledger, lambda found: found.paused)
    assert await begin(ledger, lock, intent(lock), 1, None) is Fence.LOST
    with pytest.raises(LedgerDown, match="may have lost state"):
        await ledger.acquire(Lock("team", "keys", frozenset("z")), 1)
    assert await ledger.acquire(Lock("team", "read"), 1) is Turn.LATE
    await status(ledger, lambda found: not found.paused)
    assert time.monotonic() - lost_at >= 0.99
    assert await write(ledger) in await ids(ledger)


def warnings(caplog):
    return [each.getMessage() for each in caplog.records if each.levelno >= logging.WARNING]


async def test_a_fresh_durable_redis_takes_writes_at_once_with_no_warning(
    connect, redis_server, caplog
):
    replicas = await asyncio.gather(*(connect(redis_server.url, hold=60) for _ in range(3)))
    replicas.append(await connect(redis_server.url, stores=("team", "added"), hold=60))
    states = {await replica.status("team", 60) for replica in replicas}
    assert [state.paused for state in states] == [0]
    await write(replicas[-1], store="added")
    assert warnings(caplog) == []


async def test_a_deployment_on_another_database_is_not_taken_for_a_flush(connect, redis_server):
    await connect(redis_server.url, hold=60)
    await eventually(redis_server.client.pubsub_channels)
    other = await connect(redis_server.url + "/1", hold=60)
    assert (await other.status("team", 60)).paused == 0


@pytest.mark.parametrize(
    ("name", "value"),
    [("appendonly", "no"), ("appendfsync", "everysec"), ("maxmemory-policy", "allkeys-lru")],
)
async def test_a_setting_that_can_lose_entries_is_warned_of(
    connect, redis_server, caplog, name, value
):
    redis_server.client.config_set(name, value)
    await connect(redis_server.url, stores=("team", "other"))
    [warning] = warnings(caplog)
    assert f"Redis has {name} {value}" in warning


async def test_every_master_of_a_cluster_is_checked(connect, shared_servers, caplog):
    nodes = shared_servers("cluster")
    for node in nodes:
        node.client.config_set("maxmemory-policy", "allkeys-lru")
        await connect(nodes[0].url)
        node.client.config_set("maxmemory-policy", "noeviction")
    assert sum("allkeys-lru" in each for each in warnings(caplog)) == 3


async def test_the_documented_acl_is_enough(connect, redis_server, caplog):
    rules = "on >secret ~coherence:* &coherence:* +@all -@dangerous +info"
    redis_server.client.execute_command("ACL", "SETUSER", "gateway", *rules.split())
    ledger = await connect(redis_server.url.replace("//", "//gateway:secret@"))
    assert [await write(ledger)] == await ids(ledger)
    await ledger.prune({})
    assert warnings(caplog) == []


@pytest.mark.parametrize("event", ["restart", "failover"])
async def test_a_loss_of_state_is_noticed_where_info_is_refused(
    connect, processes, tmp_path, event
):
    user = ("--user", "gateway", "on", ">ours", "~*", "&*", "+@all", "-info")
    server = Redis(processes, tmp_path, *user, "--repl-diskless-sync-delay", 0)
    ledger = await connect(server.url.replace("//", "//gateway:ours@"))
    earlier = await write(ledger)
    assert (await ledger.status("team", 60)).paused == 0
    if event == "restart":
        server.kill()
        server.start()
    else:
        master, server = server, Redis(processes, tmp_path, *user)
        server.client.replicaof("127.0.0.1", master.port)
        await eventually(lambda: server.client.exists("coherence:{team}:journal:writes"))
        server.client.replicaof("NO", "ONE")
    newcomer = await connect(server.url.replace("//", "//gateway:ours@"))
    assert (await newcomer.status("team", 1)).paused > 0
    assert await ids(newcomer) == [earlier]


async def test_a_wrong_password_is_named_as_the_cause_but_not_quoted(connect, redis_server):
    redis_server.client.config_set("requirepass", "right")
    with pytest.raises(LedgerDown, match="AuthenticationError") as caught:
        await connect(redis_server.url.replace("//", "//:hunter2@"))
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("option", ["colour=red", "socket_timeout=soon"])
@pytest.mark.parametrize("sentinel", [False, True])
async def test_a_bad_option_in_the_url_is_refused(connect, redis_server, option, sentinel):
    sentinels = [f"127.0.0.1:{redis_server.port}"] * sentinel
    with pytest.raises(LedgerUnusable, match=r"ledger\.url"):
        await connect(f"{redis_server.url}?{option}", sentinels=sentinels)


async def test_rediss_verifies_the_server(connect, processes, tmp_path):
    cert, key, port = tmp_path / "cert.pem", tmp_path / "key.pem", free_port()
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
    request += " -subj /CN=redis -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [*request.split(), "-out", cert, "-keyout", key], check=True, capture_output=True
    )
    tls = ("--tls-port", port, "--tls-cert-file", cert, "--tls-key-file", key)
    until(Redis(processes, tmp_path, *tls, "--tls-auth-clients", "no").client.ping)
    with pytest.raises(LedgerDown):
        await connect(f"rediss://127.0.0.1:{port}")
    ledger = await connect(f"rediss://127.0.0.1:{port}?ssl_ca_certs={cert}")
    assert [await write(ledger)] == await ids(ledger)


@pytest.mark.parametrize("kind", ["redis", "cluster"])
async def test_a_flush_pauses_writes(connect, shared_servers, kind):
    nodes = shared_servers(kind)
    ledger = await connect(nodes[0].url)
    lock, lost_at = await held(ledger), time.monotonic()
    for node in nodes:
        node.client.flushall()
    await assert_paused_then_well(ledger, lost_at, lock)


async def test_a_replica_that_starts_just_after_a_flush_pauses_too(connect, redis_server):
    await connect(redis_server.url)
    await eventually(redis_server.client.pubsub_channels)
    redis_server.client.flushall()
    newcomer = await connect(redis_server.url, hold=60)
    assert (await newcomer.status("team", 60)).paused > 30


@pytest.mark.parametrize("kind", ["redis", "cluster"])
async def test_a_restart_pauses_writes_and_keeps_the_journal(connect, shared_servers, kind):
    nodes = shared_servers(kind)
    ledger = await connect(nodes[0].url)
    [server] = [node for node in nodes if node.client.keys("*{team}*")]
    earlier, lock = await write(ledger), await held(ledger)
    generation = (await ledger.view("team", [])).generation
    server.kill()
    lost_at = time.monotonic()
    server.start()
    await assert_paused_then_well(ledger, lost_at, lock)
    assert (await ids(ledger))[0] == earlier
    assert (await ledger.view("team", [])).generation != generation


async def test_a_moved_cluster_slot_is_followed_and_pauses_writes(connect, shared_servers):
    nodes = shared_servers("cluster")
    ledger = await connect(nodes[0].url, stores=("moving",))
    earlier = await write(ledger, store="moving")
    number = nodes[0].client.cluster("keyslot", "moving")
    [source] = [node for node in nodes if node.client.cluster("countkeysinslot", number)]
    target = next(node for node in nodes if node is not source)
    source_id, target_id = (node.client.cluster("myid") for node in (source, target))
    target.client.cluster("setslot", number, "importing", source_id)
    source.client.cluster("setslot", number, "migrating", target_id)
    keys = source.client.cluster("getkeysinslot", number, 100)
    source.client.migrate("127.0.0.1", target.port, keys, 0, 10_000)
    for node in (target, *nodes):
        node.client.cluster("setslot", number, "node", target_id)
    assert (await ledger.status("moving", 1)).paused
    assert await ids(ledger, store="moving") == [earlier]


async def test_a_planned_failover_is_followed_while_the_old_master_still_answers(
    connect, processes, tmp_path, caplog
):
    sentinels = await asyncio.to_thread(Sentinels, processes, tmp_path, count=1)
    for node in sentinels.nodes:
        node.client.execute_command("ACL", "SETUSER", "gateway", "on", ">ours", "~*", "&*", "+@all")
    sentinels.clients[0].execute_command("ACL", "SETUSER", "default", ">theirs")
    url = f"redis://gateway:ours@{sentinels.NAME}/0?sentinel_password=theirs"
    ledger = await connect(url, sentinels=sentinels.ledger["sentinels"])
    assert "min-replicas-to-write 0" in warnings(caplog)[0]
    old, lock, lost_at = sentinels.master, await held(ledger, "read"), time.monotonic()
    old.client.execute_command("ACL", "SETUSER", "default", "-slaveof", "-replicaof")
    until(lambda: sentinels.clients[0].sentinel_failover(sentinels.NAME))
    await assert_paused_then_well(ledger, lost_at, lock)
    assert old.client.role()[0] == "master"
    assert [
        node.client.zcard("coherence:{team}:journal:writes") for node in (old, sentinels.master)
    ] == [
        0,
        1,
    ]


async def test_a_demoted_master_is_left_so_that_its_name_is_looked_up_again(connect, redis_server):
    ledger = await connect(redis_server.url)
    redis_server.client.replicaof("127.0.0.1", free_port())
    with pytest.raises(LedgerDown, match="refuses commands"):
        await ledger.status("team", 1)
    await eventually(lambda: "evalsha" not in {c["cmd"] for c in redis_server.client.client_list()})


async def test_a_write_whose_intent_was_flushed_is_still_recorded_once(connect, redis_server):
    ledger = await connect(redis_server.url)
    lock = await begun(ledger)
    redis_server.client.flushall()
    assert not await finish(ledger, lock, closing(lock))
    assert await ledger.conclude("team", closing(lock, "unverified"))
    assert not await ledger.conclude("team", closing(lock, "unverified"))
    assert [each["outcome"] for each in await entries(ledger, store="team")] == ["unverified"]
    assert (await ledger.view("team", [slot("a")])).records == {}


async def test_a_write_that_another_replica_closed_is_not_recorded_again_after_a_restart(
    connect, redis_server
):
    ours, theirs = await connect(redis_server.url), await connect(redis_server.url)
    lock = await begun(ours)
    assert await theirs.conclude("team", closing(lock, "unknown"))
    redis_server.kill()
    redis_server.start()
    await status(ours, lambda found: found.paused)
    assert not await ours.conclude("team", closing(lock, "unverified"))
    assert [each["outcome"] for each in await entries(ours)] == ["unknown"]


async def test_a_lock_lasts_while_its_replica_lives_and_no_longer(connect, redis_server):
    living, dying, third = [await connect(redis_server.url) for _ in range(3)]
    await held(living, "keys", "a")
    await held(dying, "keys", "b")
    await dying.close()
    behind = await waiting(third, Lock("team", "keys", frozenset("a")))
    await held(third, "keys", "b")
    await asyncio.sleep(0.2)
    assert not behind.done()
    behind.cancel()


async def test_a_new_replication_id_without_a_failover_stops_nothing(
    connect, redis_server, processes, tmp_path
):
    def changed():
        seen.append(redis_server.client.info("replication")["master_replid"])
        return seen[-1] != seen[0] and seen.clear() is None

    ledger, replica, seen = await connect(redis_server.url), Redis(processes, tmp_path), []
    lock = await begun(ledger)
    redis_server.client.config_set("repl-diskless-sync-delay", 0, "repl-backlog-ttl", 1)
    for event in (lambda: replica.client.replicaof("127.0.0.1", redis_server.port), replica.kill):
        changed()
        event()
        await eventually(changed)
        assert (await ledger.status("team", 1))[1:] == (0, 0, 0)
    assert await finish(ledger, lock, closing(lock))


async def test_a_master_that_was_a_replica_meanwhile_pauses_writes(connect, redis_server):
    ledger = await connect(redis_server.url)
    redis_server.client.replicaof("127.0.0.1", free_port())
    redis_server.client.replicaof("NO", "ONE")
    assert (await status(ledger, lambda _: True, 60)).paused


async def test_with_min_replicas_no_write_begins_that_a_replica_does_not_have(
    connect, redis_server, processes, tmp_path
):
    redis_server.client.config_set("repl-diskless-sync-delay", 0)
    replica = Redis(processes, tmp_path, "--replicaof", "127.0.0.1", redis_server.port)
    ledger = await connect(redis_server.url, stores=(), replicas=1)
    await status(ledger, lambda found: not found.paused)
    redis_server.client.script_flush()
    first = await begun(ledger)
    assert replica.client.hexists("coherence:{team}:intents", first.id)
    await finish(ledger, first, closing(first))
    assert replica.client.zcard("coherence:{team}:journal:writes") == 1

    second = await begun(ledger, mode="keys", keys="a")
    lock, thaw = await held(ledger, "keys", "b"), freeze(replica)
    failures = await asyncio.gather(
        begin(ledger, lock, intent(lock), 30, Binding("k", {"n": 1})),
        finish(ledger, second, closing(second)),
        ledger.status("team", 1),
        return_exceptions=True,
    )
    assert all(type(each) is LedgerDown and "min_replicas" in str(each) for each in failures)
    ledger.release(lock)
    view = await ledger.view("team", [], "k", in_flight=True)
    assert (view.in_flight, view.orphans, view.binding) == ([], [], None)
    thaw()
    await status(ledger, lambda _: True)
    await write(ledger)


async def test_min_replicas_asks_the_node_of_a_cluster_that_has_the_store(connect, shared_servers):
    nodes = shared_servers("cluster")
    for node in nodes:
        node.client.config_resetstat()
        node.client.script_flush()
    with pytest.raises(LedgerDown, match="min_replicas"):
        await connect(nodes[0].url, replicas=1)
    waited = ["cmdstat_wait" in node.client.info("commandstats") for node in nodes]
    assert waited == [bool(node.client.keys("*{team}*")) for node in nodes]


async def test_a_redis_that_is_too_old_is_refused(connect, redis_server):
    async def relay(reader, writer):
        with contextlib.closing(writer):
            while data := await reader.read(65536):
                writer.write(re.sub(rb"(?<=redis_version:)\d\.\d", b"6.0", data))

    async def as_old(reader, writer):
        theirs = await asyncio.open_connection("127.0.0.1", redis_server.port)
        await asyncio.gather(relay(reader, theirs[1]), relay(theirs[0], writer))

    async with await asyncio.start_server(as_old, "127.0.0.1", port := free_port()):
        ledger = await connect(f"redis://127.0.0.1:{port}", stores=())
        with pytest.raises(LedgerUnusable, match=r"Redis 6\.0.*needs 6\.2"):
            await ledger.status("team", 1)
        await ledger.close()
    assert redis_server.client.keys() == []


async def test_pruning_that_fails_says_so_and_stops_no_write(connect, redis_server):
    ledger = await connect(redis_server.url)
    redis_server.client.execute_command("ACL", "SETUSER", "default", "-zcount")
    with pytest.raises(LedgerDown, match="refuses commands"):
        await ledger.prune({})
    await write(ledger)


async def test_reads_share_one_lock_until_a_writer_anywhere_wants_the_store(
    connect, redis_server, monkeypatch
):
    monkeypatch.setattr(locks, "SHARE_SECONDS", 3600)
    ours, theirs = await connect(redis_server.url), await connect(redis_server.url)
    await eventually(lambda: redis_server.client.pubsub_numsub(CHANNEL)[0][1] == 2)
    first, second = [await held(ours, "read") for _ in range(2)]
    assert redis_server.client.llen("coherence:{team}:queue") == 1
    ours.release(first)
    ours.release(first)
    writer = await waiting(theirs, lock := Lock("team", "store"))
    ours.release(second)
    assert await writer is Turn.GRANTED
    assert await ours.acquire(Lock("team", "read"), 0.05) is Turn.LATE
    theirs.release(lock)


async def test_a_suspension_and_a_claim_hold_on_another_replica_at_once(connect, shared_servers):
    url = shared_servers("cluster")[0].url
    ours, theirs = await connect(url), await connect(url, stores=("other",))
    lock = await held(theirs, store="other")
    await ours.suspend("bob", True, entry(None, NO_STORE, "suspended", []))
    assert await begin(theirs, lock, intent(lock), 30, principal="bob") is Fence.SUSPENDED
    assert [await each.claim("file", "team", 60) for each in (ours, theirs)] == [None, None]
    await theirs.claim("file", "team", 0)
    assert await theirs.claim("file", "other", 60) == "team"


def crash(server):
    server.kill()
    return server.start


def freeze(server):
    server.process.send_signal(signal.SIGSTOP)
    return lambda: server.process.send_signal(signal.SIGCONT)


def fill(server):
    server.client.config_set("maxmemory", 1)
    return lambda: server.client.config_set("maxmemory", 0)


@pytest.mark.parametrize("harm", [crash, freeze, fill])
async def test_without_redis_nothing_is_sent_reads_go_on_and_the_gateway_recovers(
    serve, backend, redis_server, harm
):
    store = backend.store(policy=SERIAL, timeouts={"write": 2, "settle": 0})
    gateway = await serve(store, ledger={"url": redis_server.url})
    backend.notes["n"] = "first"
    heal = harm(redis_server)

    read = await gateway.alice.call("read_note", name="n")
    assert read.data["text"] == "first"

    async def correct():
        arguments = {"name": "n", "text": "second", "if_match": read.revision}
        return (await gateway.alice.call("write_note", **arguments)).outcome

    async def reported():
        return await gateway.metric("coherence_ledger_up") == 0

    async def applied():
        return await correct() == "applied"

    assert await correct() == "unavailable"
    await eventually(reported)
    assert await gateway.status("/readyz") == 200
    assert backend.calls("write_note") == []
    heal()
    await eventually(applied)
    assert len(backend.calls("write_note")) == 1


async def test_a_gateway_starts_before_its_redis(serve, backend, redis_server):
    redis_server.kill()
    gateway = await serve(backend.store(), ledger={"url": redis_server.url})

    async def create():
        return (await gateway.alice.call("write_note", name="n", text="first")).outcome

    async def applied():
        return await create() == "applied"

    assert await create() == "unavailable"
    assert await gateway.status("/api/v1/journal") == 503
    redis_server.start()
    await eventually(applied)


async def test_a_revision_from_one_replica_means_the_same_on_another(serve, backend, redis_server):
    one, two = [await serve(backend.store(), ledger={"url": redis_server.url}) for _ in range(2)]
    first = (await one.alice.call("write_note", name="n", text="first")).revision
    assert (await two.bob.call("read_note", name="n")).revision == first
    won = await two.bob.call("write_note", name="n", text="bob's", if_match=first)
    lost = await one.alice.call("write_note", name="n", text="alice's", if_match=first)
    assert (won.outcome, lost.report["items"][0]["lastWriter"]) == ("applied", "bob")
    blind = await two.alice.call("write_note", name="n", text="alice's", if_match=lost.revision)
    assert blind.report["reason"] == "blind_retry"
    page = await one.api("journal", limit=1)
    rest = await two.api("journal", cursor=page["next"])
    assert page["entries"] + rest["entries"] == await one.journal()
    assert await one.outcomes() == ["applied", "applied", "conflict", "conflict"]


async def test_a_cursor_from_one_replica_goes_on_at_another(serve, backend, redis_server):
    backend.tools += [backend.tools[0] | {"name": f"tool{n}"} for n in range(1200)]
    stores = {"team": backend.store(policy="none")}
    one, two = [await serve(stores, ledger={"url": redis_server.url}) for _ in range(2)]
    names, cursor = [], {}
    for replica in cycle((one, two)):
        page = (await replica.alice.request("tools/list", cursor)).result
        names += [tool["name"] for tool in page["tools"]]
        if "nextCursor" not in page:
            break
        cursor = {"cursor": page["nextCursor"]}
    assert cursor and sorted(names) == sorted(tool["name"] for tool in backend.tools)


async def test_serial_keeps_another_replicas_reads_and_writes_out_of_a_write(
    serve, backend, redis_server
):
    ledger, land = {"url": redis_server.url}, asyncio.Event()
    one, two = [await serve(backend.store(policy=SERIAL), ledger=ledger) for _ in range(2)]

    async def slow(_):
        await land.wait()

    backend.once("write_note", slow)
    calls = [asyncio.create_task(one.alice.call("write_note", name="a", text="1"))]
    await eventually(lambda: backend.calls("write_note"))
    lookups = len(backend.calls("read_note"))
    calls.append(asyncio.create_task(two.bob.call("write_note", name="b", text="2")))
    calls.append(asyncio.create_task(two.bob.call("read_note", name="a")))
    await eventually(lambda: redis_server.client.llen("coherence:{team}:queue") == 3)
    await asyncio.sleep(0.1)
    assert len(backend.calls("read_note")) == lookups
    land.set()
    replies = await asyncio.gather(*calls)
    assert [reply.outcome for reply in replies] == ["applied", "applied", "read"]
    assert replies[2].data["text"] == "1"
