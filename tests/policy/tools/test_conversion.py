"""Arguments as hosts send them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.policy.tools.schema import InputSchema

ITEM = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
PROPERTIES = {
    "name": {"type": "string", "minLength": 1},
    "note": {"type": "string"},
    "tags": {"type": "array", "items": {"type": "string"}, "minItems": 1},
    "either": {"type": ["string", "array"]},
    "limit": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
    "force": {"type": "boolean"},
    "order": {"enum": ["up", "down"]},
    "items": {"anyOf": [{"type": "array", "items": {"$ref": "#/$defs/item"}}, {"type": "null"}]},
    "anything": {},
}
SCHEMA = InputSchema({"properties": PROPERTIES, "required": ["name"], "$defs": {"item": ITEM}})


@pytest.mark.parametrize(
    ("sent", "meant"),
    [
        ({"tags": '["x"]', "force": "true"}, {"tags": ["x"], "force": True}),
        ({"limit": "5", "note": "5"}, {"limit": 5, "note": "5"}),
        ({"limit": "null"}, {"limit": None}),
        ({"items": '[{"n": "1"}]'}, {"items": [{"n": 1}]}),
        ({"items": ['{"n": 1}']}, {"items": [{"n": 1}]}),
        ({"note": None, "force": "", "order": "", "tags": []}, {}),
        ({"force": None, "note": "", "limit": None}, {"note": "", "limit": None}),
        ({"force": "", "either": "[]", "anything": "1"}, {"either": "[]", "anything": "1"}),
    ],
)
def test_text_and_empty_defaults_are_read_as_they_are_meant(sent, meant):
    converted = SCHEMA.converted({"name": "a"} | sent)
    assert converted == {"name": "a"} | meant and SCHEMA.problem(converted) is None


@pytest.mark.parametrize(
    "sent",
    [
        {"name": ""},
        {"name": None},
        {"name": 5},
        {"tags": "x"},
        {"tags": '{"a": 1}'},
        {"tags": "[" * 50 + "]" * 50},
        {"limit": "1.5"},
        {"force": "1"},
        {"items": [None]},
    ],
)
def test_what_is_not_of_the_declared_type_stays_and_is_refused(sent):
    arguments = {"name": "a"} | sent
    assert SCHEMA.converted(arguments) == arguments and SCHEMA.problem(arguments)


VALUES = st.recursive(
    st.sampled_from([None, "", "5", "true", "null", "[]", '["x"]', "up", 5, True]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("n"), inner),
    max_leaves=3,
)


@given(st.sampled_from(sorted(PROPERTIES.keys() - {"force"})), VALUES)
def test_an_allowed_value_is_unchanged_even_beside_one_that_is_converted(name, value):
    arguments = {"name": "a", name: value}
    converted = SCHEMA.converted(arguments | {"force": "true"})
    assert converted["force"] is True
    assert SCHEMA.problem(arguments) or converted == arguments | {"force": True}
