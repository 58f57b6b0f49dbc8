import random

import pytest

from gateway.merge.alignment import MAX_LINES, lines
from gateway.merge.outline import TooComplex, outline
from tests.merge import memories


def places(text):
    return [">".join(each.title for each in place) for place in outline(lines(text)).places]


@pytest.mark.parametrize("start", ["", "\ufeff"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a/b", ["", ""]),
        ("# A/x/## B ##/y/## C/# D", ["A", "A", "A>B", "A>B", "A>C", "D"]),
        ("A/===/x//B/---/y", ["A", "A", "A", "A", "A>B", "A>B", "A>B"]),
        ("# A/```sh/# no/```/x", ["A"] * 5),
        ("# A/~~~/# no/x", ["A"] * 4),
        ("# A/#tag/- x/---/y", ["A"] * 5),
        ("---/name: a/---/x/# A", ["---", "---", "---", "", "A"]),
        ("a\rb/# A", ["", "A"]),
    ],
)
def test_a_line_is_in_the_place_of_the_headings_above_it(start, end, text, expected):
    assert places(start + text.replace("/", end)) == expected
    assert places(start + text.replace("/", end) + end) == expected


def test_the_lines_of_headings_and_of_code_are_named():
    found = outline(["A", "===", "```", "# no", "```", "## B", "x"])
    assert found.headings == {0: 0, 1: 0, 5: 5}
    assert found.fenced == {2, 3, 4}
    assert outline([]).places == []


def test_only_a_text_of_too_many_lines_is_refused():
    assert len(places("> # a\nb\n" * 2000)) == 4000
    assert places("- " * 5000 + "é\ud800\n# b") == ["", "b"]
    with pytest.raises(TooComplex):
        outline(lines("a\n" * (MAX_LINES + 2)))


def test_generated_memories_have_the_places_that_their_own_reader_finds():
    for seed in range(200):
        writers = memories.Writers(random.Random(seed))
        document = writers.document()
        for _ in range(4):
            document = writers.edit(document, "bob")
        texts = memories.texts(document)
        assert outline(texts).places == memories.places(texts), texts
