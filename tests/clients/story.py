"""What every Python client does: a correction, a conflict, and the recovery from it.

Each script takes URL TOKEN PATH, for a gateway in front of a filesystem store, and prints the
outcome of each of the five calls as one JSON list.
"""

import json

REPORT = "coherence-gateway/report"


async def tell(list_tools, call_tool, path):
    outcomes = []

    async def call(name, **arguments):
        result = await call_tool(name, {"path": path, **arguments})
        report = result.meta[REPORT]
        outcomes.append(report["outcome"])
        return report

    async def read():
        return (await call("read_text_file"))["items"][0]["revision"]

    # A client checks results against outputSchema only for tools that it has listed.
    await list_tools()
    revision = await read()
    await call("write_file", content="first", if_match=revision)
    await call("write_file", content="second", if_match=revision)
    await call("write_file", content="third", if_match=await read())
    print(json.dumps(outcomes))
