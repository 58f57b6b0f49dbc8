"""A server of the session era, on the 1.x SDK: run it with a Python that has mcp 1.30.0.

Streamable HTTP is at /mcp and HTTP+SSE at /sse, both on loopback.
"""

import argparse
from typing import get_args
from weakref import WeakKeyDictionary

import anyio
import uvicorn
from mcp import McpError, types
from mcp.server import streamable_http
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.lowlevel.helper_types import ReadResourceContents
from mcp.server.sse import SseServerTransport
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.version import SUPPORTED_PROTOCOL_VERSIONS
from starlette.responses import Response

NOTE = "note://one"
ITEM = "note://item/"
RESOURCE_NOT_FOUND = -32002
LEVELS = get_args(types.LoggingLevel)


class Legacy(Server):
    def create_initialization_options(self):
        options = super().create_initialization_options(NotificationOptions(tools_changed=True))
        # The SDK never advertises this, even with a handler for it.
        options.capabilities.resources.subscribe = True
        return options


server = Legacy("legacy", version="1.0.0", instructions="A server of the session era.")
tools = {}
cancelled_sleeps = []
subscriptions = WeakKeyDictionary()
log_levels = WeakKeyDictionary()


def tool(**arguments):
    def register(run):
        schema = {
            "type": "object",
            "properties": {name: {"type": kind} for name, kind in arguments.items()},
            "required": list(arguments),
        }
        listing = types.Tool(name=run.__name__, description=run.__doc__, inputSchema=schema)
        tools[run.__name__] = listing, run
        return run

    return register


@server.list_tools()
async def list_tools():
    return [listing for listing, _ in tools.values()]


@server.call_tool()
async def call_tool(name, arguments):
    if name not in tools:
        raise ValueError(f"Unknown tool: {name}")
    _, run = tools[name]
    return [types.TextContent(type="text", text=await run(server.request_context, **arguments))]


@tool(text="string")
async def echo(ctx, text):
    """Returns the text."""
    return text


@tool(n="integer")
async def count(ctx, n):
    """Reports progress n times, then logs one message at info."""
    if ctx.meta and ctx.meta.progressToken is not None:
        for done in range(1, n + 1):
            await ctx.session.send_progress_notification(
                ctx.meta.progressToken, done, n, related_request_id=ctx.request_id
            )
    if LEVELS.index(log_levels.get(ctx.session, "debug")) <= LEVELS.index("info"):
        await ctx.session.send_log_message(
            "info", f"counted to {n}", related_request_id=ctx.request_id
        )
    return str(n)


@tool(seconds="number")
async def sleep(ctx, seconds):
    """Waits, and records it if cancelled."""
    try:
        await anyio.sleep(seconds)
    except anyio.get_cancelled_exc_class():
        cancelled_sleeps.append(ctx.request_id)
        raise
    return "slept"


@tool()
async def cancelled(ctx):
    """Returns how many sleeps were cancelled, in all sessions."""
    return str(len(cancelled_sleeps))


@tool()
async def ask(ctx):
    """Asks the user for a name, whether or not the client declared elicitation."""
    schema = {"type": "object", "properties": {"name": {"type": "string"}}}
    reply = await ctx.session.elicit("Who is there?", schema, related_request_id=ctx.request_id)
    return reply.model_dump_json(exclude_none=True)


@tool()
async def grow(ctx):
    """Adds the tool `grown`, and tells this session."""

    @tool()
    async def grown(ctx):
        """Exists once `grow` has been called."""
        return "grown"

    await ctx.session.send_tool_list_changed()
    return "grew"


@tool()
async def touch(ctx):
    """Tells this session that note://one changed, if it subscribed."""
    if NOTE not in subscriptions.get(ctx.session, ()):
        return "not subscribed"
    await ctx.session.send_resource_updated(NOTE)
    return "notified"


@server.set_logging_level()
async def set_log_level(level):
    log_levels[server.request_context.session] = level


@server.list_resources()
async def list_resources():
    return [types.Resource(uri=NOTE, name="one", mimeType="text/plain")]


@server.list_resource_templates()
async def list_templates():
    return [types.ResourceTemplate(uriTemplate=ITEM + "{id}", name="item", mimeType="text/plain")]


@server.read_resource()
async def read_resource(url):
    uri = str(url)
    if uri == NOTE:
        return [ReadResourceContents("one", "text/plain")]
    if uri.startswith(ITEM):
        return [ReadResourceContents(f"item {uri.removeprefix(ITEM)}", "text/plain")]
    raise McpError(
        types.ErrorData(code=RESOURCE_NOT_FOUND, message="No such resource", data={"uri": uri})
    )


@server.subscribe_resource()
async def subscribe(uri):
    subscriptions.setdefault(server.request_context.session, set()).add(str(uri))


@server.unsubscribe_resource()
async def unsubscribe(uri):
    subscriptions.get(server.request_context.session, set()).discard(str(uri))


@server.list_prompts()
async def list_prompts():
    name = types.PromptArgument(name="name", required=True)
    return [types.Prompt(name="greet", description="Greets someone.", arguments=[name])]


@server.get_prompt()
async def get_prompt(name, arguments):
    if name != "greet" or "name" not in (arguments or {}):
        message = f"Unknown prompt or missing argument: {name}"
        raise McpError(types.ErrorData(code=types.INVALID_PARAMS, message=message))
    greeting = types.TextContent(type="text", text=f"Hello, {arguments['name']}!")
    return types.GetPromptResult(messages=[types.PromptMessage(role="user", content=greeting)])


@server.completion()
async def complete(ref, argument, context):
    return types.Completion(values=[n for n in ("alice", "bob") if n.startswith(argument.value)])


def speak_up_to(version):
    # The SDK has no setting for this; its handshake and its header check read these two names.
    SUPPORTED_PROTOCOL_VERSIONS[:] = [v for v in SUPPORTED_PROTOCOL_VERSIONS if v <= version]
    types.LATEST_PROTOCOL_VERSION = version
    # A request without the version header is taken to be 2025-03-26, which must not be refused.
    streamable_http.DEFAULT_NEGOTIATED_VERSION = min(version, types.DEFAULT_NEGOTIATED_VERSION)


async def serve_session(transport):
    async with transport as streams:
        await server.run(*streams, server.create_initialization_options())


async def serve_routes(port, routes):
    async def app(scope, receive, send):
        await routes.get(scope["path"], Response(status_code=404))(scope, receive, send)

    config = uvicorn.Config(
        app, "127.0.0.1", port, lifespan="off", log_level="warning", timeout_graceful_shutdown=1
    )
    await uvicorn.Server(config).serve()


async def serve_http(port):
    sessions = StreamableHTTPSessionManager(server)
    async with sessions.run():
        await serve_routes(port, {"/mcp": sessions.handle_request})


async def serve_sse(port):
    sse = SseServerTransport("/messages/")

    async def stream(scope, receive, send):
        if scope["method"] == "GET":
            await serve_session(sse.connect_sse(scope, receive, send))
        else:
            await Response(status_code=405, headers={"Allow": "GET"})(scope, receive, send)

    await serve_routes(port, {"/sse": stream, "/messages/": sse.handle_post_message})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--transport", required=True, choices=["http", "sse", "stdio"])
    parser.add_argument("--port", type=int)
    parser.add_argument("--version", choices=SUPPORTED_PROTOCOL_VERSIONS, default="2025-11-25")
    args = parser.parse_args()
    speak_up_to(args.version)
    if args.transport == "stdio":
        anyio.run(serve_session, stdio_server())
    elif args.port is None:
        parser.error(f"--transport {args.transport} needs --port")
    else:
        anyio.run(serve_http if args.transport == "http" else serve_sse, args.port)


if __name__ == "__main__":
    main()
