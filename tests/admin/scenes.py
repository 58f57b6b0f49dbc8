"""Short stories on the demo's notes, for tests of what an operator sees afterwards."""

import asyncio


async def revision(agent, key):
    meta = (await agent.call("read_note", name=key)).result.get("_meta", {})
    return "".join(i["revision"] for report in meta.values() for i in report.get("items", ()))


async def write(agent, key, text, seen="", **options):
    given = {"if_match": seen} if seen else {}
    return await agent.call("write_note", name=key, text=text, **given, **options)


async def update(agent, key, text, **options):
    return await write(agent, key, text, await revision(agent, key), **options)


async def clash(winner, loser, key="plan", **options):
    """Two writes by `winner`, and between them the read that `loser` then writes from."""
    await update(winner, key, "Friday")
    seen = await revision(loser, key)
    await update(winner, key, "Tuesday")
    return await write(loser, key, "Sunday", seen, **options)


async def leave_in_doubt(agent, backend, key="slow"):
    """Needs a short `timeouts.write`. Returns the event that lets the backend answer."""
    answer = asyncio.Event()

    async def hold(seen):
        await answer.wait()

    backend.once("write_note", hold)
    assert (await write(agent, key, "late")).outcome == "unknown"
    return answer
