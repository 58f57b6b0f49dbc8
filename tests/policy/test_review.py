"""Which rule holds a write, for writes of every kind."""

import pytest
from pydantic import ValidationError

from gateway.packs.lookup import Lookup
from gateway.packs.pack import Rule
from gateway.policy.access import Principal
from gateway.policy.plan import Plan
from gateway.policy.review import ReviewRule, holding_rule
from gateway.policy.revision import IfMatch
from gateway.policy.snapshot import Item, Presence, Snapshot

BOB = Principal.of("bob", ["contractors"])
MAKES_KEYS = Lookup.model_validate(
    {"tool": "get", "arguments": "{}", "absent": "false", "content": "text", "key": "text"}
)


def there(key):
    return Item(key, Presence.PRESENT)


def new(key):
    return Item(key, Presence.ABSENT)


def write(kind, *items, spelled=None, taken=(), lookup=None, **more):
    rule = Rule.model_validate({"kind": kind, **({"keys": "[]"} if items else {}), **more})
    named = {spelled or item.key: item for item in items}
    plan = Plan(BOB, None, rule, lookup, {}, {}, IfMatch(""), {key: {} for key in named})
    return plan, Snapshot(named, {item.key: item for item in taken})


SECRET = {"keys": ["secret/*"]}
CASES = {
    "a name": ({"who": ["bob"]}, write("append", there("a")), True),
    "a group": ({"who": ["group:contractors"]}, write("append", there("a")), True),
    "someone else": ({"who": ["alice"], "items": 0}, write("append", there("a")), False),
    "an append is no correction": ({"rights": ["correct"]}, write("append", there("a")), False),
    "an upsert that replaces": ({"rights": ["correct"]}, write("upsert", there("a")), True),
    "an upsert that makes": ({"rights": ["correct"]}, write("upsert", new("a")), False),
    "an upsert that may replace": (
        *({"rights": ["correct"]}, write("upsert", Item("a", Presence.UNKNOWN))),
        True,
    ),
    "a move makes an item": ({"rights": ["add"]}, write("correct", there("a"), new("b")), True),
    "another key": (SECRET, write("append", there("public/a")), False),
    "a link to the key": (SECRET, write("append", there("secret/a"), spelled="link"), True),
    "the key is a link": (SECRET, write("append", there("b"), spelled="secret/a"), True),
    "another case": (SECRET, write("upsert", new("SECRET/a")), True),
    "another composition": ({"keys": ["caf\u00e9"]}, write("upsert", new("cafe\u0301")), True),
    "the caller's own": ({"keys": ["{principal}/*"]}, write("upsert", new("Bob/a")), True),
    "a key that the server makes": (SECRET, write("upsert", new("A"), lookup=MAKES_KEYS), True),
    "a key that it has made": (SECRET, write("upsert", there("a"), lookup=MAKES_KEYS), False),
    "a key that it assigns": (SECRET, write("create", created="[]"), True),
    "the right is for another item": (
        *(SECRET | {"rights": ["correct"]}, write("upsert", new("secret/a"), there("b"))),
        False,
    ),
    "what goes along": (SECRET, write("correct", there("a"), taken=[there("secret/a")]), True),
    "as many as allowed": ({"items": 2}, write("correct", there("a"), there("b")), False),
    "one more goes along": ({"items": 1}, write("correct", there("a"), taken=[there("b")]), True),
    "an unnamed cascade": (
        SECRET | {"items": 9},
        write("correct", there("a"), cascades=True),
        True,
    ),
    "a bulk write": (SECRET | {"items": 9, "rights": ["correct"]}, write("bulk"), True),
    "not a bulk write": ({"rights": ["admin"]}, write("correct", there("a")), False),
}


@pytest.mark.parametrize("case", CASES)
def test_a_rule_holds_what_it_says_and_what_may_be_that(case):
    rule, (plan, items), held = CASES[case]
    rules = [ReviewRule(who=["nobody"]), ReviewRule(**rule)]
    assert holding_rule(rules, plan, items) == (1 if held else None)


@pytest.mark.parametrize("rule", [{}, {"who": []}, {"rights": ["read"]}, {"items": -1}])
def test_a_rule_that_says_nothing_is_refused(rule):
    with pytest.raises(ValidationError):
        ReviewRule(**rule)
