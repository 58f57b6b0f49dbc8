import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.cel.expression import Expression, ExpressionError, Scope
from gateway.wire.jsontext import dumps, loads

TEXT = st.text(st.sampled_from("a0#1\0\ud800\udfff\ufdd0😀"), max_size=8)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)


def evaluate(source, gives=object, most=100, **values):
    return Expression(source, tuple(values), gives)(Scope(**values), most)


SAME = Expression("[a, a == b]", ("a", "b"))


@given(VALUES)
def test_any_json_value_passes_through_unchanged(value):
    assert SAME(Scope(a=value, b=value)) == [value, True]


@given(TEXT, TEXT)
def test_only_equal_strings_are_equal(a, b):
    assert SAME(Scope(a=a, b=b))[1] == (a == b)


@pytest.mark.parametrize(
    "text", ["1e400", "123456789012345678901234567890", "0.10000000000000000001"]
)
def test_a_number_that_a_double_cannot_hold_keeps_its_digits(text):
    value, same = SAME(Scope(a=loads(text), b=loads(text + "1")))
    assert (dumps(value), same) == (text.encode(), False)


def test_another_spelling_of_a_number_is_the_same_number():
    assert SAME(Scope(a=loads("1.50"), b=1.5))[1]


@pytest.mark.parametrize(
    "source", ["a.missing", "a.n / 0 == 1", "a.n", "a.n > 0 ? dyn(b'x') : dyn(a)"]
)
def test_an_error_or_a_wrong_type_is_never_taken_for_a_value(source):
    with pytest.raises(ExpressionError):
        evaluate(source, bool, a={"n": 1})


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("a.map(x, x * 2)", [0, 2, 4]),
        ("a.map(x, x) + ['+?:'].map(x, x) // a.map(", [0, 1, 2, "+?:"]),
        ("size(a) > 0 ? a.map(x, {'n': [x, 1].map(y, y)[0]}) : []", [{"n": n} for n in range(3)]),
        ("{'k': a}.?k.orValue([]).map(x, x)", [0, 1, 2]),
        ("{'k': 1}.map(key, key)", ["k"]),
    ],
)
def test_a_list_longer_than_any_that_cel_can_map_is_cut_to_what_is_needed(source, expected):
    assert evaluate(source, list, most=2, a=list(range(20_000))) == expected


@pytest.mark.parametrize("source", ["a.map(x, x > 7, x)", "a.map(x, x).filter(x, x > 7)"])
def test_a_list_is_not_cut_before_it_is_filtered(source):
    assert evaluate(source, list, most=2, a=list(range(10))) == [8, 9]


@pytest.mark.parametrize(
    ("path", "key"),
    [("a//b/./", "a/b"), ("//root/x/../a", "a"), ("../rooted/a", "/rooted/a"), ("../root/a", "a")],
)
def test_normpath_gives_one_spelling_under_a_root(path, key):
    assert evaluate("normpath(path, '/root/')", path=path) == key


@pytest.mark.parametrize(
    "source",
    [
        "a.x == 1 && size(a) == 2",
        "a.x == 1 && a.size() == 2",
        "a.x == 1 && a['y'] == 2",
        "has(a.y)",
    ],
)
def test_an_expression_sees_every_field_that_it_can_reach(source):
    assert evaluate(source, bool, a={"x": 1, "y": 2})


ELEMENTS = st.lists(st.integers(0, 3) | st.sampled_from(["x", "\0", None]), max_size=3)


@pytest.mark.parametrize(
    "source",
    [
        "a.map(x, [x, b.n])",
        "a.map(x, x != 1, 6 / x)",
        "a.filter(x, x in b.list).map(b, [b])",
        "a.all(x, 6 / x > 2)",
        "a.exists(x, 6 / x == b.n)",
        "!a.exists(x, x == '\\')') || size(a) in a.map(x, x)",
        "size(a) % 2 == 0 ? {'k': a.map(x, x + 1)} : dyn([r'\\\\', 'a.map('])",
        "b.map(k, k) == [] ? [] : ([0] + a).map(x, b.list.map(y, y == x))",
        "a.map(x, b.?none).filter(x, !x.hasValue()).size()",
        "cel.bind(a, b.list, a.map(x, x)) + a.map(x, x)",
        "b.none.map(x, x) + a.map(x, x)",
    ],
)
@settings(max_examples=12)
@given(ELEMENTS, ELEMENTS, st.integers(1, 3))
def test_a_long_list_gives_what_the_runtime_would_give_for_it_whole(source, head, tail, filler):
    values = {"a": head + [filler] * 90 + tail, "b": {"n": 2, "list": ["\0", 1, 2]}}

    def outcome(source):
        try:
            return evaluate(source, most=1000, **values)
        except ExpressionError:
            return "failed"

    # No loop within `bind` is run in pieces.
    assert outcome(source) == outcome(f"cel.bind(unused, 0, {source})")


def test_each_piece_of_a_long_list_sees_the_other_variables():
    after = {str(n): n for n in range(500)}
    assert evaluate("a.all(k, string(after[k]) == k)", bool, a=[*after], after=after) is True


def test_a_loop_over_more_than_10000_elements_fails_unless_it_ends_sooner():
    assert evaluate("a.exists(x, x == 5)", a=list(range(20_000))) is True
    with pytest.raises(ExpressionError):
        evaluate("a.exists(x, x == -1)", a=list(range(20_000)))


def test_an_expression_is_not_given_what_it_does_not_read():
    assert evaluate("a.b.c + size(a.?d.orValue([]))", a={"b": {"c": 1, "no": object()}}) == 1


def test_an_answer_is_reused_only_for_the_very_same_input():
    kind = Expression("[string(type(a.b) == int), a.b]", ("a",))
    for value in (1, 1.0, True, "1", 1, 1.0):
        is_int, found = kind(Scope(a={"b": value, "unread": value}))
        assert (is_int == "true", type(found)) == (type(value) is int, type(value))


def test_an_answer_from_the_disk_is_never_reused(tmp_path):
    key, scope = Expression('realpath("a", root)', ("root",)), Scope(root=str(tmp_path))
    assert key(scope) == "a"
    (tmp_path / "b").touch()
    (tmp_path / "a").symlink_to("b")
    assert key(scope) == "b"
