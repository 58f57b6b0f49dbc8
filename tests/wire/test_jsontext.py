import json
import sys
from decimal import Decimal

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from gateway.wire.jsontext import BadJson, TooDeep, dumps, loads, map_scalars

NUMERALS = st.from_regex(
    r"-?(0|[1-9][0-9]{0,30})(\.[0-9]{1,30})?([eE][+-]?[0-9]{1,3})?", fullmatch=True
)
FLOATS = st.floats(allow_nan=False, allow_infinity=False).map(repr)
STRINGS = st.text(st.characters() | st.sampled_from("\ud800\udfff\0\u2028")).map(json.dumps)
DOCUMENTS = st.recursive(
    NUMERALS | STRINGS | st.sampled_from(["true", "false", "null"]),
    lambda inner: (
        st.lists(inner).map(lambda items: f"[{','.join(items)}]")
        | st.lists(st.tuples(STRINGS, inner), unique_by=lambda pair: pair[0]).map(
            lambda pairs: "{" + ",".join(map(":".join, pairs)) + "}"
        )
    ),
    max_leaves=10,
)


def exactly(text):
    return json.loads(text, parse_int=Decimal, parse_float=Decimal, object_pairs_hook=tuple)


@given(DOCUMENTS)
def test_legal_json_keeps_its_values_and_their_order(text):
    assert exactly(dumps(loads(text.encode())).decode()) == exactly(text)


@given(NUMERALS | FLOATS)
@example("1e-07")
def test_a_number_keeps_its_spelling(text):
    assert dumps(loads(text)).decode() == text


@given(st.binary(max_size=12) | st.text('{}[]":,\\ u1e-.', max_size=12).map(str.encode))
def test_other_bytes_are_bad_json_and_nothing_worse(raw):
    try:
        value = loads(raw)
    except BadJson:
        return
    assert value == json.loads(raw)


@pytest.mark.parametrize(
    "raw",
    [b"", b"NaN", b"[-Infinity]", b'{"a":1,"\\u0061":2}', b'"\xed\xa0\x80"', "{}".encode("utf-16")],
)
def test_what_parsers_disagree_on_is_refused(raw):
    with pytest.raises(BadJson):
        loads(raw)


@given(
    st.recursive(
        st.floats(allow_nan=False, allow_infinity=False)
        | st.integers(-(2**63), 2**64 - 1)
        | st.text(),
        lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
        max_leaves=4,
    )
)
def test_both_parsers_give_the_very_same_values(value):
    compact = dumps({"a": value})

    def typed(raw):
        return map_scalars(loads(raw), lambda each: (type(each), each))

    with_bom = "\ufeff".encode() + compact  # which only the exact parser takes
    assert typed(compact) == typed(with_bom) == typed(b" " + compact + b"\r\n")


@pytest.mark.parametrize(
    "text", ['{"a":1,"a":1}', '{ "a": 1, "a": 1 }', '{"a":' + "[" * 201 + "]" * 201 + "}"]
)
def test_compact_text_is_refused_for_the_same_reasons(text):
    with pytest.raises(BadJson):
        loads(text.encode())


def test_a_deep_value_under_a_repeated_key_is_refused_wherever_the_stack_ends():
    for levels in range(sys.getrecursionlimit()):
        with pytest.raises(BadJson):
            loads(b'{"a":' + b"[" * levels + b"1" + b"]" * levels + b',"a":1}')


@pytest.mark.parametrize("innermost", ["[]", "{}", "[1]", '{"a":1e5}'])
@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"a":', "}")])
def test_the_limit_on_nesting_is_exact(opening, closing, innermost):
    def nested(levels):
        inner = opening * (levels - 2) + innermost + closing * (levels - 2)
        return f'{{"wide":{[[]] * 20},"a":{inner}}}'.replace(" ", "").encode()

    assert loads(nested(10), 10)
    with pytest.raises(TooDeep):
        loads(nested(11), 10)


def test_a_number_of_any_length_passes():
    assert dumps(loads(b"9" * 10_000)) == b"9" * 10_000


@pytest.mark.parametrize("levels", [11, 100_000])
def test_nesting_is_limited(levels):
    assert loads(b"[" * 10 + b'"[[[[["' + b"]" * 10, 10)
    with pytest.raises(TooDeep):
        loads(b"[" * levels + b"]" * levels, 10)
