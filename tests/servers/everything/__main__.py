"""Serve both protocol eras, on loopback at /mcp or on stdio."""

import argparse
import warnings

import anyio
import uvicorn
from mcp import MCPDeprecationWarning, types
from mcp.server import Server
from mcp.server.request_state import RequestStateBoundary, RequestStateSecurity
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import ListenHandler

from . import prompts, resources, tools
from .replay import RecentEvents


async def acknowledge(ctx, params):
    return types.EmptyResult()


def build():
    server = Server(
        "everything",
        version="1.0.0",
        instructions="Each tool, resource and prompt here exercises one feature of the protocol.",
        get_tool_input_schema=tools.input_schema,
        on_list_tools=tools.list_tools,
        on_call_tool=tools.call_tool,
        on_list_prompts=prompts.list_prompts,
        on_get_prompt=prompts.get_prompt,
        on_completion=prompts.complete,
        on_list_resources=resources.list_resources,
        on_list_resource_templates=resources.list_templates,
        on_read_resource=resources.read_resource,
        # No resource here ever changes, so a subscriber is never owed an update.
        on_subscribe_resource=acknowledge,
        on_unsubscribe_resource=acknowledge,
        on_set_logging_level=tools.set_log_level,
        on_subscriptions_listen=ListenHandler(tools.changes),
    )
    # Seals requestState on the way out and refuses an altered one on the way in.
    server.middleware.append(
        RequestStateBoundary(RequestStateSecurity.ephemeral(), default_audience=server.name)
    )
    return server


async def serve_stdio(server):
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    transport = parser.add_mutually_exclusive_group(required=True)
    transport.add_argument("--port", type=int)
    transport.add_argument("--stdio", action="store_true")
    args = parser.parse_args()

    # Logging, sampling and roots are deprecated, and the suite still tests them.
    warnings.simplefilter("ignore", MCPDeprecationWarning)
    server = build()
    if args.stdio:
        anyio.run(serve_stdio, server)
        return
    app = server.streamable_http_app(event_store=RecentEvents(), retry_interval=100)
    uvicorn.run(
        app, host="127.0.0.1", port=args.port, log_level="warning", timeout_graceful_shutdown=1
    )


if __name__ == "__main__":
    main()
