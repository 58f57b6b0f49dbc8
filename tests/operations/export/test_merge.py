import pytest

from gateway.merge.three_way import Collision
from gateway.operations.export.merge import merge_content


def item(*facts, kind="person"):
    return {"kind": kind, "facts": [*facts]}


BASE = item("a", "port: 1", "old")


@pytest.mark.parametrize(
    ("one", "other", "merged"),
    [
        (item("a", "port: 1", "x"), item("port: 1", "old", "y"), item("port: 1", "x", "y")),
        (item("a", "new"), item("a", "new", kind="team"), item("a", "new", kind="team")),
        (None, BASE, None),
        (item("a", "port: 1", "x"), item("a", "port: 1", "y"), Collision),  # two corrections
        (item(*BASE["facts"], "desk: 1"), item(*BASE["facts"], "desk: 2"), Collision),
        (BASE | {"kind": "team"}, BASE | {"kind": "place"}, Collision),
        (None, item("a"), Collision),
    ],
)
def test_both_changes_are_kept_or_neither_is_chosen(one, other, merged):
    if merged is not Collision:
        assert merge_content(BASE, one, other, ["facts"]) == merged
        return
    for sides in ((one, other), (other, one)):
        with pytest.raises(Collision):
            merge_content(BASE, *sides, ["facts"])
