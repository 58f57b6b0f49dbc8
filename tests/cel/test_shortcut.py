"""A shortcut answers as the CEL runtime does, or not at all."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from gateway.cel.program import Program
from gateway.cel.shortcut import shortcut
from gateway.wire.jsontext import Number, dumps

VARIABLES = ("args", "after")
NAMES = st.sampled_from(["a", "b", "a\0", "\ud800"])
SCALARS = NAMES | st.sampled_from([None, True, 0, 1, 1.0, Number("1.00"), Number("1" + "0" * 30)])
JSON = st.recursive(
    SCALARS, lambda each: st.lists(each, max_size=2) | st.dictionaries(NAMES, each), max_leaves=3
)
MAPS = st.fixed_dictionaries({}, optional={"a": NAMES | JSON, "b": JSON})


@pytest.mark.parametrize(
    "source",
    [
        '{"name": args.a, "all": [args.b, "x"]}',
        "[args.a]",
        "args.a == null",
        "args.b == after.b",
        "args.a in after",
        'args.a in after &&\n after[args.a] == args["b"]',
    ],
)
def test_it_agrees_with_the_runtime(source):
    quick, answered = shortcut(source, VARIABLES), []
    runtime = Program(f"true ? ({source}) : dyn(null)", VARIABLES)

    @given(MAPS, MAPS | JSON)
    @example({"a": "b", "b": "x"}, {"b": "x"})
    def agree(args, after):
        values = {"args": args, "after": after}.__getitem__
        try:
            answered.append(found := quick(values))
        except LookupError:
            return
        assert dumps(found, sort=True) == dumps(runtime(values), sort=True)

    agree()
    assert answered


@pytest.mark.parametrize(
    "source",
    ['{"a": args.a, "a": args.b}', "{1: args.a}", "args.from", 'b"a"', '"a&&b"', "!args.a", "true"],
)
def test_what_python_might_read_otherwise_has_none(source):
    assert shortcut(source, VARIABLES) is None
