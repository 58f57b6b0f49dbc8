"""The commands, flags, configs and packs of each release are still taken, with their meaning."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from gateway.config.load import load
from tests.support.gateways import write_config
from tests.support.processes import ROOT
from tests.support.release import checkout

SHIPPED = (
    *("basic-memory", "demo", "mcp-memory-libsql", "mcp-memory-service"),
    *("memory-bank", "memory-tool", "server-filesystem", "server-memory"),
)


def describe(code):
    command = [sys.executable, Path(__file__).with_name("describe.py")]
    found = json.loads(subprocess.run(command, cwd=code, stdout=subprocess.PIPE, check=True).stdout)
    assert Path(found["code"]).parents[1].samefile(code)
    return found


@pytest.fixture(scope="module")
def then(release):
    return describe(release)


@pytest.fixture(scope="module")
def now():
    return describe(ROOT)


def flags_and_choices(text):
    flags = re.findall(r"(?:^  |, )(--?[a-z][-a-z]*)", text, re.MULTILINE)
    choices = (each.split(",") for each in re.findall(r"\{([a-z,]+)\}", text))
    return set(flags).union(*choices)


def test_every_command_flag_and_choice_remains(then, now):
    assert {"--follow", "csv", "-c"} <= flags_and_choices(then["help"]["journal"])
    for command, text in then["help"].items():
        assert flags_and_choices(text) - flags_and_choices(now["help"][command]) == set(), command


def facts(schema, node=None, at=""):
    """Each key, default, choice and required key, by its place in a file."""
    node = schema if node is None else node
    if "$ref" in node:
        yield from facts(schema, schema["$defs"][node["$ref"].rpartition("/")[2]], at)
    forms = [
        set(facts(schema, each, at)) for each in (*node.get("anyOf", ()), *node.get("oneOf", ()))
    ]
    needs = [{fact for fact in form if fact[:2] == (at, "requires")} for form in forms]
    objects = [
        own for own, form in zip(needs, forms, strict=True) if any(f[1] == "key" for f in form)
    ]
    # One more form takes nothing away, so only what every form of object requires is required.
    yield from set().union(*forms) - set().union(*needs)
    yield from set.intersection(*objects) if objects else ()
    for inner in (node.get("items"), node.get("additionalProperties")):
        if isinstance(inner, dict):
            yield from facts(schema, inner, f"{at}.*")
    for inner in node.get("patternProperties", {}).values():
        yield from facts(schema, inner, f"{at}.*")
    for name, inner in node.get("properties", {}).items():
        yield f"{at}.{name}", "key", ""
        yield from facts(schema, inner, f"{at}.{name}")
    yield from ((at, "choice", choice) for choice in node.get("enum", ()))
    yield from ((at, "requires", name) for name in node.get("required", ()))
    if isinstance(default := node.get("default"), str | int | float):
        yield at, "default", default


@pytest.mark.parametrize(
    ("of", "sample"),
    [
        ("config", (".stores.*.timeouts.settle", "default", 15)),
        ("pack", (".isolation", "choice", "serial")),
    ],
)
def test_every_key_default_and_choice_remains_and_no_key_becomes_required(then, now, of, sample):
    old, new = (set(facts(each["schemas"][of])) for each in (then, now))
    assert sample in old
    assert {fact for fact in old - new if fact[1] != "requires"} == set()
    places = {"", *(place for place, _, _ in old)}
    assert {fact for fact in new - old if fact[1] == "requires" and fact[0] in places} == set()


@pytest.mark.parametrize(
    "name", ["gateway.yaml", "systemd/gateway.yaml", "compose/config/gateway.yaml"]
)
def test_a_released_config_loads_and_turns_nothing_new_on(release, name):
    (store,) = load(release / "deploy" / name).settings.stores.values()
    assert (store.history, store.merge, store.preconditions) == (None, False, "explicit")


@pytest.mark.parametrize("name", SHIPPED)
def test_a_released_pack_loads_as_a_copy_by_name_and_as_a_base(release, name, tmp_path):
    assert {path.stem for path in release.glob("policies/*.yaml")} == set(SHIPPED)
    store = {"vars": {"root": "/data"}} if name == "server-filesystem" else {}
    policies = (release / f"policies/{name}.yaml", name, {"extends": name})
    stores = {
        f"s{n}": store | {"url": f"http://127.0.0.1:1/{n}", "policy": policy, "prefix": f"s{n}_"}
        for n, policy in enumerate(policies)
    }
    assert len(load(write_config(tmp_path / "gateway.yaml", stores)).settings.stores) == 3


def test_a_commit_that_the_clone_lacks_is_named_with_the_remedy():
    with pytest.raises(LookupError, match=r"commit 0000000 is not in .* --unshallow"):
        checkout("0000000")
