import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.wire import headers
from gateway.wire.jsontext import loads
from gateway.wire.messages import RpcError

TEXT = st.text(st.characters()) | st.text().map(lambda inner: f"=?base64?{inner}?=")
VALUES = TEXT | st.integers(-(2**63), 2**63) | st.booleans()
MIRROR = {"Mcp-Param-X": ("outer", "x")}


def accepts(header, value):
    try:
        headers.check({"H": header}, "H", value, required=True)
    except RpcError as error:
        assert (error.code, error.status) == (-32020, 400)
        return False
    return True


def annotated(name="X", kind="string"):
    return {"type": kind, "x-mcp-header": name}


@given(TEXT)
def test_any_text_survives_in_a_header_that_is_safe_to_send(value):
    header = headers.encode(value)
    assert all(" " <= each <= "~" or each == "\t" for each in header)
    assert header == header.strip()
    assert headers.decode(header) == value


@given(TEXT, TEXT)
def test_a_header_matches_its_own_text_and_no_other(first, second):
    assert accepts(headers.encode(first), second) == (first == second)


@given(TEXT, VALUES)
def test_any_header_is_either_accepted_or_a_mismatch(header, value):
    if accepts(header, value) and isinstance(value, str):
        assert headers.decode(header.strip(" \t")) == value


@given(VALUES)
def test_the_headers_that_we_send_pass_our_own_check(value):
    arguments = {"outer": {"x": value}}
    sent = headers.mirrored(MIRROR, arguments)
    assert list(sent) == ["Mcp-Param-X"]
    headers.check_mirrored(sent, MIRROR, arguments, required=True)


@pytest.mark.parametrize(
    ("header", "body", "same"),
    [
        ("42.0", "42", True),
        ("42", "42.0", True),
        ("100", "1e2", True),
        ("true", "true", True),
        ("1", "true", False),
        ("42.0", '"42"', False),
        ("1", "1e999", False),
        ("9007199254740993", "9007199254740992", False),
        ("123456789012345678901234567890", "123456789012345678901234567890", True),
        ("123456789012345678901234567891", "123456789012345678901234567890", False),
        ("=?base64?not base64?=", '"not base64"', False),
        ("é", '"é"', False),
        ("null", "null", False),
    ],
)
def test_a_header_is_compared_by_value(header, body, same):
    assert accepts(header, loads(body)) == same


@pytest.mark.parametrize("arguments", [None, {}, {"outer": 1}, {"outer": {"x": None}}])
def test_no_value_needs_no_header(arguments):
    assert headers.mirrored(MIRROR, arguments) == {}
    headers.check_mirrored({}, MIRROR, arguments, required=True)


def test_an_annotation_may_be_nested_and_an_example_is_not_one():
    outer = {"properties": {"x": annotated()}, "examples": [annotated("")]}
    assert headers.mirrors({"properties": {"outer": outer}}) == MIRROR


@pytest.mark.parametrize(
    "schema",
    [
        annotated(),
        {"properties": {"a": annotated("")}},
        {"properties": {"a": annotated("two\nlines")}},
        {"properties": {"a": annotated(7)}},
        {"properties": {"a": annotated(kind="number")}},
        {"properties": {"a": annotated(kind="object")}},
        {"properties": {"a": annotated("X"), "b": annotated("x")}},
        {"properties": {"a": {"items": annotated()}}},
        {"anyOf": [{"properties": {"a": annotated()}}]},
        {"$defs": {"a": annotated()}},
    ],
)
def test_an_annotation_against_the_specification_is_invalid(schema):
    with pytest.raises(ValueError, match="x-mcp-header"):
        headers.mirrors(schema)
