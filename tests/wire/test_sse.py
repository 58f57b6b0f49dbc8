import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.wire import sse

LINES = st.text(st.characters(codec="utf-8", exclude_characters="\r\n"), max_size=12)
EVENTS = st.tuples(
    st.sampled_from(["message", "endpoint"]),
    st.lists(LINES, min_size=1, max_size=3).filter(lambda lines: "".join(lines).encode().strip()),
)


def parse(*chunks, limit=10_000):
    parser = sse.Parser(limit)
    return [event for chunk in chunks for event in parser.feed(chunk)]


@given(st.lists(EVENTS, max_size=3), st.sampled_from(["\n", "\r", "\r\n"]), st.booleans())
def test_events_come_out_as_they_went_in_wherever_the_stream_is_split(events, ending, marked):
    lines = []
    for name, data in events:
        lines += [": a comment", f"event: {name}", *(f"data: {line}" for line in data), ""]
    stream = (("\ufeff" if marked else "") + "".join(line + ending for line in lines)).encode()
    expected = [(name.encode(), "\n".join(data).encode()) for name, data in events]
    for cut in range(len(stream) + 1):
        assert parse(stream[:cut], stream[cut:]) == expected


@given(st.lists(st.sampled_from([b"data", b"event", b":", b" ", b"\r", b"\n", b"\xff", b"x"])))
def test_any_bytes_give_the_same_events_whole_or_one_at_a_time(pieces):
    stream = b"".join(pieces) + b"\n\n"
    assert parse(*(bytes([byte]) for byte in stream)) == parse(stream)


@given(st.dictionaries(st.text(), st.text()))
def test_a_framed_message_is_one_event(message):
    [event] = parse(sse.frame(message))
    assert json.loads(event.data) == message


def test_an_empty_first_event_is_skipped():
    assert parse(b"id: 1\ndata:\n\n", sse.KEEP_ALIVE, b"data:{}\n\n") == [(b"message", b"{}")]


def test_an_unfinished_event_is_neither_given_nor_a_place_to_resume():
    parser = sse.Parser(100)
    assert parser.feed(b"id: 1\nretry: 250\n\nretry: soon\nid: 2\ndata: {}\n") == []
    assert (parser.last_id, parser.retry) == (b"1", 0.25)


@pytest.mark.parametrize("stream", [b"data: " + b"x" * 200, b"data: x\n" * 100])
def test_an_event_over_the_limit_is_refused_before_it_ends(stream):
    with pytest.raises(sse.TooLong):
        parse(stream, limit=100)


def test_the_limit_is_for_each_event():
    assert len(parse(b"data: x\n\n" * 100, limit=10)) == 100
