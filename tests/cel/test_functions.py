import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.cel.expression import Expression, Scope


def evaluate(source, **values):
    return Expression(source, tuple(values))(Scope(**values))


def pieces(*choices):
    return st.lists(st.sampled_from(choices), max_size=5).map("".join)


@given(pieces(" -", "[", "\\", "a"), pieces(" -", "[", "\\", "a"))
def test_escape_removes_the_sign_and_keeps_texts_apart(a, b):
    one, other = evaluate("[escape(a, ' -['), escape(b, ' -[')]", a=a, b=b)
    assert " -[" not in one
    assert (one == other) == (a == b)
    assert one == a or "[" in a


@given(st.lists(pieces("\n---\n", "\n", "-", "a:", "b:", "ab:"), min_size=3, max_size=3))
def test_no_text_makes_sections_give_a_wrong_one(texts):
    headings = ["a:", "b:", "ab:"]
    truth = [{"heading": h, "text": f"\n{text}\n"} for h, text in zip(headings, texts, strict=True)]
    whole = "\n---\n".join(each["heading"] + each["text"] for each in truth)
    found = evaluate("sections(whole, '\\n---\\n', headings)", whole=whole, headings=headings)
    assert all(each in truth for each in found)
    assert found == truth or any(":" in text for text in texts)


def test_substitute_sees_the_characters_that_the_runtime_cannot_hold():
    source = r"substitute(a, r'[\p{Cs}\x00]', r'\1')"
    assert evaluate(source, a="\0é\ud83d😀\ufdd00000") == "\\1é\\1😀\ufdd00000"


def test_without_keeps_order_and_repeats():
    found = evaluate("without(a, b)", a=["b", 1, {"k": 1}, "1", "b", True], b=[1, {"k": 1}])
    assert found == ["b", "1", "b", True]


@pytest.mark.parametrize(
    ("path", "key"),
    [
        ("link/new", "real/new"),
        ("link/caf\u00e9", "real/cafe\u0301"),
        ("real/ne\u0301w", "real/ne\u0301w"),
        ("broken", "broken"),
        ("out/x", "out/x"),
        ("{base}/files/link/a\0", "real/a\0"),
        ("{base}/alias/real", "real"),
        ("{base}/other/x", "{base}/other/x"),
    ],
)
def test_realpath_gives_the_name_on_disk_and_tells_of_nothing_outside_the_root(tmp_path, path, key):
    (tmp_path / "files/real").mkdir(parents=True)
    (tmp_path / "files/real/cafe\u0301").touch()
    links = {"files/link": "real", "files/broken": "none", "files/out": "..", "other": "files"}
    for name, target in (links | {"alias": "files"}).items():
        (tmp_path / name).symlink_to(target)
    values = {"path": path.format(base=tmp_path), "root": str(tmp_path / "alias")}
    assert evaluate("realpath(path, root)", **values) == key.format(base=tmp_path)


def test_realpath_composes_a_name_on_a_disk_that_it_cannot_see(tmp_path):
    root = str(tmp_path / "elsewhere")
    assert evaluate("realpath(path, root)", path="./cafe\u0301", root=root) == "caf\u00e9"
