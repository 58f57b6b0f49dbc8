"""What agents do in many of these stories."""

from tests.support.processes import eventually


async def until_free(agent, tool, **arguments):
    """The first answer other than `busy`, as an agent gets it that tries again."""

    async def attempt():
        reply = await agent.call(tool, **arguments)
        return reply.outcome != "busy" and reply

    return await eventually(attempt)
