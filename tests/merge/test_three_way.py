import random
import subprocess
from collections import Counter

import pytest

from gateway.merge.patch import untouched
from gateway.merge.three_way import Collision, merge_text, only_added

SETS = ["facts"]


def text(letters):
    return "".join(f"{letter}\n" for letter in letters)


@pytest.mark.parametrize(
    ("base", "theirs", "mine", "merged"),
    [
        (text("abc"), text("Abc"), text("abC"), text("AbC")),
        (text("abc"), text("bc"), text("abcd"), text("bcd")),
        (text("ab"), text("aTb"), text("aMb"), text("aTMb")),
        ("", "theirs\n", "mine\n", "theirs\nmine\n"),
        ("a", "a\ntheirs", "a\nmine", "a\ntheirs\nmine"),
        ("a", "a\ntheirs", "a\nmine\n", "a\ntheirs\nmine\n"),
        ("a\r\nb", "a\r\nb\r\ntheirs", "a\r\nb\r\nmine", "a\r\nb\r\ntheirs\r\nmine"),
        ("a\nb\nc", "A\nb\nc", "a\nb\nC\n", "A\nb\nC\n"),
        ("a\n\nb\n\nc\n", "A\n\nb\n\nc\n", "a\n\nB\n\nc\n", "A\n\nB\n\nc\n"),
    ],
)
def test_changes_apart_are_both_kept(base, theirs, mine, merged):
    assert merge_text(base, theirs, mine) == merged


@pytest.mark.parametrize(
    ("base", "theirs", "mine", "why"),
    [
        ("4", "5", "5", "same change"),
        (text("4bcde"), text("5bcdE"), text("5bcde"), "same change"),
        (text("abc"), text("aBc"), text("aXc"), "same lines"),
        (text("abc"), text("Abc"), text("aBc"), "adjacent"),
        (text("abc"), text("ac"), text("abMc"), "adjacent"),
        (text("ab"), text("aXTb"), text("aMXb"), "same line at one place"),
        (text("ab"), text("aB"), text("ab"), "started from"),
        (text("xxxxx"), text("xxxx"), text("xxxxxM"), "adjacent"),
        (text("axxxxxb"), text("axxxxb"), text("axxMxxxb"), "cannot be told apart"),
        ("a\u2028b\u2028c", "A\u2028b\u2028c", "a\u2028b\u2028C", "same lines"),
        pytest.param("\n" * 300_000, "a" + "\n" * 300_000, "\n" * 300_000 + "b", "100,000", id="n"),
    ],
)
def test_a_collision_says_why(base, theirs, mine, why):
    with pytest.raises(Collision, match=why):
        merge_text(base, theirs, mine)


def test_a_long_text_merges_round_moved_and_repeated_lines():
    base = [f"line {n}\n" if n % 3 else "\n" for n in range(30_000)]
    theirs = [*base[2:], base[1], "\n", "end\n"]
    mine = [line.replace("line 15001", "mine") for line in base]
    merged = merge_text(*map("".join, (base, theirs, mine)))
    assert merged == "".join(theirs).replace("line 15001", "mine")


def test_a_long_text_with_no_landmark_is_refused():
    rng = random.Random(1)
    base = rng.choices("ab", k=50_000)
    with pytest.raises(Collision):
        merge_text(text(base), text(base[1:-1]), text([*base[:25_000], "M", *base[25_000:]]))


def edited(rng, base, new_line):
    lines = list(base)
    for _ in range(rng.randint(1, 2)):
        at = rng.randint(0, len(lines))
        lines[at : at + rng.randint(0, 2)] = [new_line() for _ in range(rng.randint(0, 2))]
    return lines


def concurrent_edits(rng):
    """Three texts. Some lines repeat, and some are the same on both sides."""
    repeats = rng.choice([0, 0.3, 0.9])

    def line():
        return rng.choice(["", "x", "y"]) if rng.random() < repeats else str(rng.random())

    base = [line() for _ in range(rng.choice([0, 1, 4, 12, 12, 25]))]
    theirs, mine = edited(rng, base, line), edited(rng, base, line)
    if rng.random() < 0.15:
        at = rng.randint(0, len(base))
        theirs.insert(at, "both")
        mine.insert(at, "both")
    ending, closed = rng.choice(["\n", "\r\n"]), rng.random() < 0.6
    return [
        ending.join(side) + (ending if side and closed != (rng.random() < 0.1) else "")
        for side in (base, theirs, mine)
    ]


def git_merge(folder, base, theirs, mine):
    for name, content in (("base", base), ("theirs", theirs), ("mine", mine)):
        (folder / name).write_bytes(content.encode())
    command = ["git", "merge-file", "-p", "theirs", "base", "mine"]
    done = subprocess.run(command, cwd=folder, capture_output=True)
    assert done.returncode < 128, done.stderr
    return None if done.returncode else done.stdout.decode()


def test_random_merges_lose_nothing_and_agree_with_git(tmp_path):
    rng, compared = random.Random(14), 0
    for _ in range(1200):
        base, theirs, mine = sides = concurrent_edits(rng)
        try:
            merged = merge_text(*sides)
        except Collision:
            continue
        was, their, my, got = (Counter(each.splitlines()) for each in (*sides, merged))
        assert got + was == their + my, sides
        if (expected := git_merge(tmp_path, base, theirs, mine)) is not None:
            assert merged == expected, sides
            compared += 1
    assert compared > 300


@pytest.mark.parametrize(
    ("base", "now", "part", "expected"),
    [
        ("a\nx=1\nb\n", "A\nx=1\nB\n", "x=1", True),
        ("a\nx=1\nb\n", "a\nx=1\nB\n", "x=1\n", True),
        ("a\nx=1", "a\nx=1\nb", "=1", True),
        ("a\nx=1\n", "a\nx=10\n", "x=1", False),
        ("a\nx=1\nb c\n", "a\nx=1\nb d\n", "1\nb", False),
        ("x=1\n", "x=1\nx=1\n", "x=1", False),
        ("aaa\n", "aaa\nb\n", "aa", False),
        ("a\n", "a\nb\n", "b", False),
        ("a\n", "a\nb\n", "", False),
        ("[a]\nx=1\n[b]\nx=0\n", "[a]\nx=2\n[b]\nx=1\n", "x=1", False),
    ],
)
def test_a_part_is_untouched_only_on_the_same_whole_lines(base, now, part, expected):
    assert untouched(base, now, part) is expected


@pytest.mark.parametrize(
    ("base", "now", "expected"),
    [
        ("a\nb", "x\na\ny\nb\nz", True),
        ("a\r\nb", "a\r\nb\r\n", True),
        ("n=1", "n=10", False),
        (text("aa"), text("a"), False),
        (text("ab"), text("ba"), False),
        ("", None, False),
        ({"facts": ["a", "b"]}, {"facts": ["c", "b", "a"], "more": 1}, True),
        ({"facts": ["a", "b"]}, {"facts": ["a", "c"]}, False),
        ({"n": 1}, {"n": True}, False),
        ({"n": 1}, {}, False),
    ],
)
def test_only_added_means_that_nothing_was_removed(base, now, expected):
    assert only_added(base, now, SETS) is expected
