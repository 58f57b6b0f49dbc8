"""An editor must accept what the gateway accepts, and flag a mistyped key."""

import json

import jsonschema_rs
import pytest
import yaml

from gateway.cli.authoring import schema
from gateway.config.packs import shipped
from tests.cli.commands import invoke
from tests.support.processes import ROOT

STORE = {"url": "https://memory.example.com/mcp", "policy": "demo"}


async def validator(of):
    status, printed = await invoke(schema, of)
    assert status == 0
    return jsonschema_rs.validator_for(json.loads(printed))


async def test_every_shipped_pack_and_config_fits():
    configs = [path for path in ROOT.glob("deploy/**/gateway.yaml") if "helm" not in path.parts]
    for of, files in (("pack", shipped().values()), ("config", configs)):
        assert files
        for file in files:
            (await validator(of)).validate(yaml.safe_load(file.read_text()))


async def test_every_short_form_fits():
    store = STORE | {
        "timeouts": {"read": "500ms", "write": 30, "lock": 2.5},
        "rate_limits": {"write": "600/m"},
        "refuse_content": ["card_number", {"name": "own", "pattern": "x"}],
    }
    child = {"command": ["server", "--port", 1], "env": {"DEBUG": True}, "policy": "none"}
    config = {"limits": {"body": "8MiB", "reply": 2048}, "stores": {"a": store, "b": child}}
    (await validator("config")).validate(config)


@pytest.mark.parametrize(
    ("of", "document"),
    [
        ("config", {}),
        ("config", {"stores": {"a": STORE | {"acess": []}}}),
        ("config", {"stores": {"a": STORE | {"access": [{"who": ["*"], "may": ["write"]}]}}}),
        ("config", {"stores": {"a": STORE | {"timeouts": {"read": "soon"}}}}),
        ("config", {"stores": {"a": STORE | {"refuse_content": ["passwords"]}}}),
        ("pack", {"tools": {"a": {"kind": "update"}}}),
        ("pack", {"tools": {"a": [{"kind": "read", "lookup": {"tool": "b"}}]}}),
    ],
)
async def test_a_mistake_does_not_fit(of, document):
    assert not (await validator(of)).is_valid(document)
