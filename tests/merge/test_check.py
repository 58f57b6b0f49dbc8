"""The check of a merged text, and what it makes of whole texts, patches and appends."""

import pytest

from gateway.merge.check import fault
from gateway.merge.diff import changes
from gateway.merge.patch import Part
from gateway.merge.three_way import Collision, merge_text


def text(lines):
    return lines.replace(" / ", "\n") + "\n" if lines else ""


def merged(base, theirs, mine):
    try:
        return merge_text(base, theirs, mine)
    except Collision:
        return None


def passes(part, base, now):
    try:
        part.check(base, now)
    except Collision:
        return False
    return True


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("- ask first", "## Never / - force push"),
        ("- ask first", " / Never / ----- / - force push"),
        ("### Rarely / - skip", "## Never / - force push"),
        ("- ask / ## Later / - rest", "## Never / - force push"),
        ("  - all of them", "- lint"),
        ("- ask first", "Never do these: / - force push"),
        ("retries = 3", "[other] / retries2 = 4"),
    ],
)
def test_of_two_insertions_the_one_that_goes_on_with_what_is_above_comes_first(first, second):
    base = "## Always / - run tests"
    one, two = text(f"{base} / {first}"), text(f"{base} / {second}")
    expected = text(f"{base} / {first} / {second}")
    assert merged(text(base), one, two) == merged(text(base), two, one) == expected


@pytest.mark.parametrize(
    ("theirs", "mine", "collides"),
    [
        ("port: 1", "port: 2", True),
        ("- **Port**: 1", "- **port:** 2", True),
        ("1. `port` = 1", "port=2", True),
        ("port:1", "port:2", True),
        ('  "port": 1,', '  "port": 2,', True),
        ("| port | 1 |", "| port | 2 |", True),
        ("- a / - port: 1", "- b / - port: 2 / - c", True),
        ("port: 1", "host: 2", False),
        ("- see https://a.example", "- see https://b.example", False),
        ("- 12:30 lunch", "- 12:45 tea", False),
        ("## A / port: 1", "## B / port: 2", False),
    ],
)
def test_two_insertions_do_not_give_one_label_two_values(theirs, mine, collides):
    base, now = text("- top"), text(f"- top / {theirs}")
    assert (merged(base, now, base + text(mine)) is None) == collides
    assert passes(Part(None, ["- top\n"], [base + text(mine)]), base, now) != collides
    assert passes(Part(None, [], [text(mine)], at_end=True), base, now) != collides
    if " / " not in theirs:
        assert passes(Part(None, [], [mine]), base, now) != collides
        assert passes(Part("f", [], [mine]), {"f": []}, {"f": [theirs]}) != collides


@pytest.mark.parametrize(
    ("base", "theirs", "mine", "merges"),
    [
        ("# A / a / b / c", "# A / a / # B / b / c", "# A / a / b / c / x", False),
        ("# A / a / b", "# B / a / b", "# A / a / b / x", False),
        ("# A / a / # B / b / c", "# A / a / b / c", "# A / a / # B / b / C", False),
        ("# A / a / b / c", "# B / a / b / c", "# A / a / b", True),
        ("a / b / c", "``` / a / b / c", "a / b / c / x", False),
        ("a / b / c", "port: 1 / a / b / c", "a / b / c / port: 2", False),
        ("n: 1 / n: 2 / a", "n: 3 / n: 1 / n: 2 / a", "n: 1 / n: 2 / a / n: 4", True),
        ("a / b / c", "caf\ufffd / a / b / c", "a / b / C", False),
        ("caf\ufffd / b / c", "caf\xe9 / b / c", "caf\ufffd / b / C", True),
    ],
)
def test_changes_far_apart_merge_only_if_the_result_is_right(base, theirs, mine, merges):
    assert (merged(*map(text, (base, theirs, mine))) is not None) == merges


@pytest.mark.parametrize("result", ["T / a", "T / a / M / M", "T / aM", "T / a / # H / M"])
def test_the_check_does_not_trust_whatever_made_the_text(result):
    sides = [text(each) for each in ("a", "T / a", "a / M")]
    assert fault(*sides, text("T / a / M")) is None
    assert fault(*sides, text(result))


@pytest.mark.parametrize(
    ("part", "now", "expected"),
    [
        (Part(None, [], ["- x"], at_end=True), "# A / - a / - b", True),
        (Part(None, [], ["- x"], at_end=True), "# A / - a / # B", False),
        (Part(None, [], ["# C\n- x"], at_end=True), "# A / - a / # B", True),
        (Part(None, [], ["- x"]), "# A / - a / - b", True),
        (Part(None, [], ["- x"]), "# B / # A / - a", False),
        (Part(None, [], ["# C"]), "# A / - a / - b", False),
        (Part(None, [], ["- x"]), "# A / - a / \ufffd", False),
        (Part(None, ["- a"], ["- x"]), "# A / # B / - a", False),
        (Part(None, ["- a"], ["- x"]), "# A / - a / \ufffd", False),
        (Part(None, ["- a\n"], ["- a\n# C\n"]), "# A / - a / - b", False),
        (Part(None, ["# A\n- a"], ["# A\n- x"]), "# A\r / - a\r / - b\r", True),
    ],
)
def test_a_patch_or_an_append_is_checked_as_the_server_would_make_it(part, now, expected):
    assert passes(part, text("# A / - a"), text(now)) == expected


@pytest.mark.parametrize(
    ("theirs", "mine", "expected"),
    [
        ("A\r\nb\r\nc\r\n", "a\r\nb\r\nC\r\n", "A\r\nb\r\nC\r\n"),
        ("A\nb\nc\n", "a\r\nb\r\nC\r\n", "A\nb\nC\n"),
        ("A\r\nb\r\nc\r\n", "a\nb\nC\n", "A\nb\nC\n"),
        ("a\r\nb\r\nc\r\nd\n", "A\r\nb\r\nc\r\n", "A\nb\r\nc\r\nd\n"),
        ("\ufeffa\r\nb\r\nC\r\n", "x\r\na\r\nb\r\nc\r\n", "\ufeffx\r\na\r\nb\r\nC\r\n"),
        ("A\r\nb\r\nc\r\n", "a\nb\nc\n", None),  # It asserts the old text.
    ],
)
def test_line_ends_and_a_bom_are_no_part_of_a_line(theirs, mine, expected):
    assert merged("a\r\nb\r\nc\r\n", theirs, mine) == expected


def test_a_diff_shows_no_line_of_which_only_the_end_changed():
    assert changes("a\r\nb\r\n", "a\nB\n") == "@@ -1,2 +1,2 @@\n a\n-b\n+B"
    assert changes("a\r\nb\r\n", "a\nb\n") == "\\ Only line ends or a BOM changed"
