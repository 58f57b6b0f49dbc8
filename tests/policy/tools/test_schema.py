import pytest

from gateway.policy.tools.schema import InputSchema
from gateway.wire.jsontext import loads


def nested(levels):
    return [nested(levels - 1)] if levels else 1


def test_a_schema_is_read_in_its_own_dialect():
    pair = {"properties": {"p": {"items": [{"type": "string"}]}}}
    schema = InputSchema({"$schema": "http://json-schema.org/draft-07/schema#", **pair})
    assert schema.problem({"p": ["a", 1]}) is None
    assert schema.problem({"p": [1]}).startswith("arguments.p.0: ")


@pytest.mark.parametrize(
    "schema",
    [
        {"properties": {"a": {"$ref": "file:///nowhere.json"}}},
        {"$schema": "urn:example:no-such-dialect"},
        {"$ref": "#"},
        {"type": 5},
    ],
)
def test_a_schema_that_cannot_be_checked_here_is_refused(schema):
    with pytest.raises(ValueError, match="inputSchema cannot be used"):
        InputSchema(schema)


def test_arguments_that_would_take_exponential_time_are_refused_unchecked():
    twice = {"anyOf": [{"type": "array", "items": {"$ref": "#/$defs/t"}}] * 2 + [{"type": "null"}]}
    schema = InputSchema({"properties": {"a": {"$ref": "#/$defs/t"}}, "$defs": {"t": twice}})
    assert schema.problem({"a": [[[None]]]}) is None
    assert "levels deep" in schema.problem({"a": nested(60)})


def test_an_ordinary_recursive_schema_has_no_limit_of_its_own():
    value = {"$ref": "#/$defs/v"}
    kinds = [
        {"type": "integer"},
        {"type": "array", "items": value},
        {"type": "object", "additionalProperties": value},
    ]
    schema = InputSchema({"properties": {"a": value}, "$defs": {"v": {"anyOf": kinds}}})
    assert schema.problem({"a": nested(150)}) is None


def test_unusual_json_is_checked_like_any_other():
    kinds = {
        "s": {"type": "string", "maxLength": 1},
        "n": {"type": "integer"},
        "f": {"type": "number"},
    }
    schema = InputSchema({"properties": kinds})
    assert (
        schema.problem(loads('{"s": "\\ud800", "n": 123456789012345678901234, "f": 1e400}')) is None
    )
    assert schema.problem(loads('{"s": "\\ud800x"}'))
    assert schema.problem(loads('{"n": 1.50}'))


def test_properties_are_declared_through_references_and_alternatives():
    schema = {
        "$ref": "#/$defs/a",
        "oneOf": [{"properties": {"b": {}}}],
        "$defs": {"a": {"properties": {"a": {}}}},
    }
    assert InputSchema(schema).declared == {"a", "b"}
