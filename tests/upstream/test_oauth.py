"""A store whose server wants a token from the client credentials grant."""

import asyncio
import logging
import secrets
import time
from collections import Counter
from urllib.parse import unquote

import pytest
from aiohttp import BasicAuth, web

from gateway.config.document import ConfigError
from gateway.config.load import load
from tests.support.backend import Backend
from tests.support.gateways import write_config
from tests.support.processes import eventually

SECRET = "a secret: 100% its own"


class Hosted(Backend):
    """The demo's server behind a check of its own tokens, which it gives out at /token."""

    life, answer = 3600, None

    def __init__(self):
        super().__init__()
        self.expiries, self.forms, self.turned_away = {}, [], 0
        self.oauth = {
            "token_url": self.url.replace("/mcp", "/token"),
            "client_id": "the gateway",
            "client_secret": SECRET,
            "scopes": ["memory.read", "memory.write"],
        }

    def revoke(self):
        self.expiries = dict.fromkeys(self.expiries, 0)

    async def _handle(self, http):
        credential = http.headers.get("Authorization", "")
        if http.path == "/token":
            self.forms.append(dict(await http.post()))
            return self.answer() if self.answer else self._token(credential)
        if time.time() < self.expiries.get(credential.removeprefix("Bearer "), 0):
            return await super()._handle(http)
        self.turned_away += 1
        return web.Response(status=401, text=f"{credential} is not valid")

    def _token(self, credential):
        if [*map(unquote, BasicAuth.decode(credential)[:2])] != ["the gateway", SECRET]:
            said = {"error": "invalid_client", "error_description": credential}
            return web.json_response(said, status=401)
        self.expiries[token := secrets.token_hex()] = int(time.time()) + self.life
        granted = {"token_type": "Bearer", "expires_in": self.life, "scope": "memory.write"}
        return web.json_response({"access_token": token, **granted})


@pytest.fixture
async def hosted():
    server = await Hosted().start()
    yield server
    await server.stop()


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("gateway.upstream.oauth._PAUSE_SECONDS", 0)


@pytest.mark.parametrize("seconds", [0, pytest.param(60, marks=pytest.mark.heavy)])
async def test_tokens_of_two_seconds_lose_and_repeat_no_write(serve, hosted, caplog, seconds):
    caplog.set_level(logging.DEBUG, "gateway")
    hosted.life = 2
    gateway = await serve(hosted.store(oauth=hosted.oauth, history={}))
    end, replies = time.monotonic() + seconds, {}

    async def write(agent):
        for number in range(5000):
            name = f"{agent} {number}"
            replies[name] = await gateway.agent(agent).call("write_note", name=name, text=name)
            if time.monotonic() > end and len(hosted.expiries) > 3:
                return
            await asyncio.sleep(0.05)

    await asyncio.gather(*(write(f"agent{n}") for n in range(4)))
    outcomes = Counter(reply.outcome for reply in replies.values())
    print(outcomes, len(hosted.expiries), "tokens;", hosted.turned_away, "turned away")
    applied = {name for name, reply in replies.items() if reply.outcome == "applied"}
    # Only on a machine so busy that a token expires on its way is a write turned away.
    assert applied and outcomes["unavailable"] <= hosted.turned_away
    assert outcomes.keys() <= {"applied", "unavailable"}
    assert hosted.notes == {name: name for name in applied}
    assert sorted(each.arguments["name"] for each in hosted.calls("write_note")) == sorted(applied)
    assert hosted.forms[0] == {
        "grant_type": "client_credentials",
        "scope": "memory.read memory.write",
        "resource": hosted.url,
    }
    kept = b"".join(file.read_bytes() for file in gateway.config.parent.glob("ledger.db*"))
    told = caplog.text + "".join(reply.text for reply in replies.values())
    assert kept and not any(it in told or it.encode() in kept for it in (SECRET, *hosted.expiries))


async def test_after_a_401_a_read_is_repeated_with_a_new_token(serve, hosted):
    gateway = await serve(hosted.store(oauth=hosted.oauth))
    first = await gateway.alice.call("write_note", name="a", text="1")
    hosted.revoke()
    reads = await asyncio.gather(*(gateway.bob.call("read_note", name="a") for _ in range(5)))
    assert {reply.revision for reply in reads} == {first.revision}
    assert len(hosted.forms) == 2


@pytest.mark.parametrize("store", [{}, {"policy": "none"}], ids=["guarded", "plain"])
async def test_after_a_401_a_write_is_not_repeated(serve, hosted, store):
    gateway = await serve(hosted.store(oauth=hosted.oauth, **store))
    hosted.once("write_note", lambda _: web.Response(status=401))
    await gateway.alice.call("write_note", name="a", text="1")
    assert (len(hosted.calls("write_note")), hosted.notes) == (1, {})
    await gateway.alice.call("write_note", name="a", text="2")
    assert (hosted.notes, len(hosted.forms)) == ({"a": "2"}, 2)


async def test_a_server_that_refuses_every_token_causes_no_flood(serve, hosted, monkeypatch):
    monkeypatch.setattr("gateway.upstream.oauth._PAUSE_SECONDS", 600)
    gateway = await serve(hosted.store(oauth=hosted.oauth))
    hosted.always["read_note"] = lambda _: web.Response(status=401)
    for _ in range(5):
        assert (
            "check its `headers` or `oauth`" in (await gateway.bob.call("read_note", name="a")).text
        )
    assert len(hosted.forms) == 2


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ({"error": "invalid_scope", "error_description": SECRET}, "check `oauth.scopes`"),
        ({"error": SECRET}, "without a bearer token"),
        ({"access_token": "one\r\nHost: two"}, "without a bearer token"),
        ({"access_token": "t", "token_type": "DPoP"}, "without a bearer token"),
        ({"access_token": 7, "expires_in": "soon"}, "without a bearer token"),
        ([], "without a bearer token"),
    ],
)
async def test_without_a_token_nothing_is_sent_until_there_is_one(
    serve, hosted, impatient, caplog, answer, words
):
    gateway = await serve(hosted.store(oauth=hosted.oauth))
    hosted.revoke()
    hosted.answer = lambda: web.json_response(answer)
    for _ in range(2):
        refused = await gateway.alice.call("write_note", name="a", text="1")
        assert refused.outcome == "unavailable"
    assert words in refused.text and SECRET not in refused.text + caplog.text
    hosted.answer = None

    async def applied():
        return (await gateway.alice.call("write_note", name="a", text="1")).outcome == "applied"

    await eventually(applied)
    assert len(hosted.calls("write_note")) == 1


def test_a_new_secret_is_the_same_memory_and_another_client_is_not(tmp_path):
    def identity(**changed):
        store = (hosted := Hosted()).store(url="http://127.0.0.1:1/mcp")
        store["oauth"] = hosted.oauth | {"token_url": "https://example.com/token"} | changed
        config = load(write_config(tmp_path / "gateway.yaml", {"team": store}))
        return config.settings.stores["team"].identity()

    assert identity() == identity(client_secret="new") != identity(client_id="another")


@pytest.mark.parametrize(
    ("oauth", "store", "words"),
    [
        ({"token_url": "http://example.com/token"}, {}, "must start with https://"),
        ({}, {"headers": {"authorization": "Bearer x"}}, "remove one of the two"),
        ({}, {"url": None, "command": ["true"]}, "`oauth` is not used with `command`"),
        ({"client_id": "{principal}"}, {"per_principal": True}, "share this client"),
    ],
)
def test_a_mistake_is_named_without_the_secret(tmp_path, oauth, store, words):
    hosted = Hosted()
    given = hosted.store(oauth=hosted.oauth | oauth) | store
    given = {key: value for key, value in given.items() if value is not None}
    with pytest.raises(ConfigError, match=words) as raised:
        load(write_config(tmp_path / "gateway.yaml", {"team": given}))
    assert SECRET not in str(raised.value)
