import unicodedata

from hypothesis import given
from hypothesis import strategies as st

from gateway.operations.export import files
from gateway.operations.export.manifest import Line
from gateway.operations.export.names import Names, is_safe
from gateway.wire.jsontext import dumps, loads

PIECES = [*"aA/./\\ ~%\n\0", "..", ".git", ".GIT", "\u200c", "é", "e\u0301", "\ud800", "ß", "SS"]
KEYS = st.lists(st.sampled_from([*PIECES, ".json", "x" * 200]), max_size=5).map("".join)


@given(st.dictionaries(KEYS, st.booleans(), max_size=12))
def test_no_key_names_a_hidden_file_or_anothers_or_one_outside(keys):
    names = Names(())
    found = [names.new(key, is_json=structured) for key, structured in keys.items()]
    on_a_mac = [unicodedata.normalize("NFC", each).upper() for each in found]
    assert len(set(on_a_mac)) == len(keys)
    for file, other in zip(found, on_a_mac, strict=True):
        assert is_safe(file)
        assert all(0 < len(name.encode()) < 256 and name[0] != "." for name in file.split("/"))
        assert not any(each.startswith(f"{other}/") for each in on_a_mac)


@given(st.lists(st.sampled_from(["a", "\r\n", "\n", "\r", "\ufeff", "\ud800", "\\"])).map("".join))
def test_a_content_comes_back_from_its_file_exactly(text):
    for content in (text, {"a": [text]}, loads('{"n": [1.10, 1e400, 100000000000000000000001]}')):
        line = Line(key="k", file="items/k", **files.form(content))
        assert dumps(files.decoded(files.encoded(content), line)) == dumps(content)
