import random

import pytest

from gateway.merge.diff import abridged, changes


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("a", "a", ""),
        ("a\nb\nc\nd\n", "a\nb\nC\nd\n", "@@ -2,3 +2,3 @@\n b\n-c\n+C\n d"),
        ("a\n", "a", "@@ -1,1 +1,1 @@\n-a\n+a\n\\ No newline at the end"),
        (None, "a\n", "@@ created @@\n@@ -0,0 +1,1 @@\n+a"),
        ("", None, "@@ removed @@"),
        ({"facts": ["a", "b"]}, {"facts": ["c", "a"]}, '-facts: "b"\n+facts: "c"'),
        ({"facts": ["a", "b"]}, {"facts": ["b", "a"]}, "\\ Only the order changed"),
        ({"n": 1, "facts": ["a"]}, None, '@@ removed @@\n-n: 1\n-facts: "a"'),
        ({"a": {"b": 1}}, {"a": {"b": True}, "c\n": []}, '-a.b: 1\n+a.b: true\n+"c\\n": []'),
        ({"body": "a\nb\n"}, {"body": "a\nB\n"}, "@@ -1,2 +1,2 @@ body\n a\n-b\n+B"),
        ("a", [1], '-"a"\n+[1]'),
    ],
)
def test_a_diff_shows_what_changed(old, new, expected):
    assert changes(old, new, ["facts"]) == expected


def test_a_long_line_is_shown_round_its_change():
    diff = changes("a" * 50_000 + "old" + "z" * 50_000, "a" * 50_000 + "new" + "z" * 50_000)
    assert "aoldz" in diff and "anewz" in diff and len(diff) < 400
    assert not abridged(diff)


@pytest.mark.parametrize("new", ["x" * 50_000, "x\n" * 50_000, "\n" * 900_000], ids=len)
def test_a_diff_that_leaves_changes_out_says_so(new):
    diff = changes("a\n", new)
    assert abridged(diff) and len(diff) < 10_000


def test_one_change_among_very_many_equal_lines_is_found():
    old = "x\n" * 250_000
    assert changes(old + old[:20], old + "y\n" + old[:20]) == "@@ -250001,1 +250001,2 @@\n+y\n x"


def test_random_diffs_turn_the_old_text_into_the_new():
    rng = random.Random(13)
    for _ in range(500):
        old, new = (rng.choices("abcdefg", k=rng.randint(0, 15)) for _ in range(2))
        made, done = [], 0
        diff = changes(*("".join(f"{x}\n" for x in side) for side in (old, new)))
        for row in diff.splitlines():
            if row.startswith("@@"):
                start, count = map(int, row.split()[1][1:].split(","))
                start -= bool(count)
                made, done = made + old[done:start], start
                continue
            if row[0] in " -":
                assert old[done] == row[1:]
                done += 1
            if row[0] in " +":
                made.append(row[1:])
        assert made + old[done:] == new
