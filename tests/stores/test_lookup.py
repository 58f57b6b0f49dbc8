"""A lookup that can never work must not be reported as one to try again."""


async def test_a_lookup_tool_that_the_server_lacks_is_named(serve, backend):
    backend.tools = [each for each in backend.tools if each["name"] != "read_note"]
    refused = await (await serve(backend.store())).alice.call("write_note", name="a", text="x")
    assert (refused.outcome, backend.notes) == ("unavailable", {})
    for words in ("no usable tool read_note", "check --connect", "trying again will not help"):
        assert words in refused.text


async def test_an_item_too_large_to_look_up_names_the_limit(serve, backend):
    backend.notes["a"] = "x" * 100_000
    gateway = await serve(backend.store(), limits={"reply": 50_000})
    refused = await gateway.alice.call("write_note", name="a", text="x")
    assert refused.outcome == "unavailable"
    for words in ("limits.reply", "trying again will not help"):
        assert words in refused.text
