"""Several chats in one window: whose read counts, and whose write it was."""

import pytest

from gateway.laptop.hooks import tool_calls
from gateway.stores.earlier_copies import undoes
from tests.support.gateways import token


@pytest.fixture
async def editor(window, serve, backend):
    gateway = await serve(backend.store(preconditions="remembered", merge=True, history={}))
    backend.notes["n"] = "a\n\nb\n"
    editor = await window("--url", gateway.url, env={"COHERENCE_TOKEN": token("alice")})
    editor.gateway = gateway
    return editor


async def test_chats_that_the_host_or_the_hook_names_are_readers_of_their_own(editor, backend):
    tool_calls.leave("toolu_1", "session", "")
    tool_calls.leave("toolu_2", "session", "sub-agent")
    pairs = [
        ({"claudecode/toolUseId": "toolu_1"}, {"claudecode/toolUseId": "toolu_2"}),
        ({"threadId": "one"}, {"threadId": "two"}),
        ({"vscode.conversationId": "é\r\n"}, {"vscode.conversationId": "è"}),
    ]
    for chat, other in pairs:
        backend.notes["n"] = "a\n\nb\n"
        await editor.call("read_note", chat, name="n")
        await editor.call("read_note", other, name="n")
        await editor.call("write_note", other, name="n", text="a\n\nb\nadded\n")
        assert (await editor.call("write_note", chat, name="n", text="A\n\nb\n")).report["merged"]
        assert backend.notes["n"] == "A\n\nb\nadded\n"
    chats = [each["chat"] for each in await editor.gateway.journal() if each["principal"]]
    assert chats.count("session") == 2 and {"one", "two"} < {*chats} and len({*chats}) == 5


async def test_an_unnamed_chats_write_from_its_old_copy_is_refused_until_it_reads(editor, backend):
    async def write(text):
        return await editor.call("write_note", name="n", text=text)

    await editor.call("read_note", name="n")
    assert (await write("a\n\nb\nthe sub-agent's\n")).outcome == "applied"
    assert (await write("a\n\nb\nthe sub-agent's\nand more\n")).outcome == "applied"
    refused = await write("A\n\nb\n")
    assert refused.outcome == "conflict" and "+and more" in refused.text
    assert (await write("A\n\nb\n")).outcome == "conflict"
    await editor.call("read_note", name="n")
    assert (await write("A\n\nb\n")).outcome == "applied"

    backend.notes["n"] = "A\n\nb\nby hand\n"
    await editor.call("read_note", name="n")
    assert "+by hand" in (await write("A\n\nB\n")).text
    assert len({each.get("chat") for each in await editor.gateway.journal()} - {None}) == 1


@pytest.mark.parametrize(
    ("earlier", "current", "written", "undone"),
    [
        ("a", "a b", "a c", True),
        ("a b", "a", "a b c", True),
        ("a", "a a", "a c", True),
        ("a b", "a B", "A b", True),
        ("a", "a b c", "a b", False),
        ("a n=1", "a n=2", "a n=3", False),
        ("a b", "b a", "c", False),
    ],
)
def test_only_a_change_that_is_wholly_taken_back_is_undone(earlier, current, written, undone):
    assert undoes(*(each.replace(" ", "\n") for each in (earlier, current, written))) == undone
