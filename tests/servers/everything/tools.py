"""Tools. Each returns text, a list of content blocks, or a whole result."""

import json
from typing import get_args

import anyio
from mcp import MCPError, types
from mcp.server.subscriptions import InMemorySubscriptionBus, PromptsListChanged, ToolsListChanged

from . import schemas
from .content import AUDIO, IMAGE, embedded, text
from .questions import answers, form, roots, sample, unanswered

LEVELS = get_args(types.LoggingLevel)
PAUSE = 0.05

TOOLS = {}
changes = InMemorySubscriptionBus()
session_log_levels = {}


def tool(name, schema=None):
    def register(run):
        listing = types.Tool(
            name=name, description=run.__doc__, input_schema=schema or {"type": "object"}
        )
        TOOLS[name] = listing, run
        return run

    return register


def input_schema(name):
    return TOOLS[name][0].input_schema if name in TOOLS else None


async def list_tools(ctx, params):
    return types.ListToolsResult(tools=[listing for listing, _ in TOOLS.values()])


async def call_tool(ctx, params):
    if params.name not in TOOLS:
        raise MCPError(types.INVALID_PARAMS, f"Unknown tool: {params.name}")
    listing, run = TOOLS[params.name]
    for name in listing.input_schema.get("required", []):
        if name not in (params.arguments or {}):
            return types.CallToolResult(content=[text(f"Missing argument: {name}")], is_error=True)
    result = await run(ctx, params)
    if isinstance(result, str):
        result = [text(result)]
    return types.CallToolResult(content=result) if isinstance(result, list) else result


def session_id(ctx):
    return ctx.request.headers.get("mcp-session-id") if ctx.request else "stdio"


async def set_log_level(ctx, params):
    session_log_levels[session_id(ctx)] = params.level
    return types.EmptyResult()


def declares(ctx, capability):
    return getattr(ctx.session.client_capabilities, capability, None) is not None


def require(ctx, capability):
    if not declares(ctx, capability):
        raise MCPError(
            types.MISSING_REQUIRED_CLIENT_CAPABILITY,
            f"The client did not declare {capability}",
            {"requiredCapabilities": {capability: {}}},
        )


# Results


@tool("test_simple_text")
async def simple_text(ctx, params):
    """Returns text."""
    return "Plain text."


@tool("test_image_content")
async def image(ctx, params):
    """Returns an image."""
    return [IMAGE]


@tool("test_audio_content")
async def audio(ctx, params):
    """Returns a sound."""
    return [AUDIO]


@tool("test_embedded_resource")
async def resource(ctx, params):
    """Returns an embedded resource."""
    return [embedded("test://embedded-resource")]


@tool("test_multiple_content_types")
async def mixed(ctx, params):
    """Returns text, an image and an embedded resource."""
    return [text("Three kinds."), IMAGE, embedded("test://mixed-content-resource")]


@tool("test_error_handling")
async def failure(ctx, params):
    """Always fails."""
    return types.CallToolResult(content=[text("Failed, as asked.")], is_error=True)


@tool("json_schema_2020_12_tool", schemas.CONTACT)
@tool("test_custom_headers", schemas.ROUTED)
async def echo(ctx, params):
    """Returns its arguments as JSON."""
    return json.dumps(params.arguments)


# Notifications and streams


@tool("test_tool_with_logging")
@tool("test_logging_tool")
async def log(ctx, params):
    """Logs three messages at info."""
    # The SDK applies a 2026-07-28 request's own level, but leaves a session's level to us.
    threshold = session_log_levels.get(session_id(ctx), "debug")
    for stage in ("started", "working", "finished"):
        if LEVELS.index(threshold) <= LEVELS.index("info"):
            await ctx.session.send_log_message("info", stage, related_request_id=ctx.request_id)
        await anyio.sleep(PAUSE)
    return "Logged."


@tool("test_tool_with_progress")
async def progress(ctx, params):
    """Reports 0, 50 and 100 of 100."""
    for done in (0, 50, 100):
        await ctx.session.report_progress(done, 100)
        await anyio.sleep(PAUSE)
    return "Done."


@tool("test_reconnection")
async def reconnection(ctx, params):
    """In a session, closes its stream before the result, which the client must resume to get."""
    if ctx.close_sse_stream:
        await ctx.close_sse_stream()
    await anyio.sleep(PAUSE)
    return "Resumed."


@tool("test_trigger_tool_change")
async def announce_tools(ctx, params):
    """Tells subscriptions/listen streams that the tools changed."""
    await changes.publish(ToolsListChanged())
    return "Announced."


@tool("test_trigger_prompt_change")
async def announce_prompts(ctx, params):
    """Tells subscriptions/listen streams that the prompts changed."""
    await changes.publish(PromptsListChanged())
    return "Announced."


# Requests to the client, which need a session


@tool("test_sampling", schemas.record(["prompt"], prompt=schemas.STRING))
async def sampling(ctx, params):
    """Sends the prompt to the client's model."""
    require(ctx, "sampling")
    reply = await ctx.session.create_message(
        sample(params.arguments["prompt"]).params.messages,
        max_tokens=100,
        related_request_id=ctx.request_id,
    )
    return [reply.content]


async def elicit(ctx, message, schema):
    require(ctx, "elicitation")
    reply = await ctx.session.elicit_form(message, schema, related_request_id=ctx.request_id)
    return f"{reply.action}: {json.dumps(reply.content)}"


@tool("test_elicitation", schemas.record(["message"], message=schemas.STRING))
async def elicit_account(ctx, params):
    """Shows the message with a form."""
    return await elicit(ctx, params.arguments["message"], schemas.ACCOUNT_FORM)


@tool("test_elicitation_sep1034_defaults")
async def elicit_defaults(ctx, params):
    """Shows a form with a default of each type."""
    return await elicit(ctx, "Check these values.", schemas.DEFAULTS_FORM)


@tool("test_elicitation_sep1330_enums")
async def elicit_enums(ctx, params):
    """Shows a form with each kind of choice."""
    return await elicit(ctx, "Choose.", schemas.ENUMS_FORM)


# input_required round trips


@tool("test_missing_capability")
async def needs_sampling(ctx, params):
    """Refuses a client that did not declare sampling."""
    require(ctx, "sampling")
    return "Sampling is declared."


@tool("test_input_required_result_elicitation")
@tool("test_streaming_elicitation")
async def ask_user(ctx, params):
    """Asks the user for a name."""
    return unanswered(params, {"user_name": form("name")}) or answers(params)


@tool("test_input_required_result_sampling")
async def ask_model(ctx, params):
    """Asks the client's model a question."""
    return unanswered(params, {"capital_question": sample("Name a capital.")}) or answers(params)


@tool("test_input_required_result_list_roots")
async def ask_roots(ctx, params):
    """Asks for the client's roots."""
    return unanswered(params, {"client_roots": roots()}) or answers(params)


@tool("test_input_required_result_request_state")
@tool("test_input_required_result_tampered_state")
async def ask_with_state(ctx, params):
    """Asks for confirmation, and needs its requestState back intact."""
    return unanswered(params, {"confirm": form("ok", "boolean")}, "confirming") or "state-ok"


@tool("test_input_required_result_multiple_inputs")
async def ask_all(ctx, params):
    """Asks three kinds of question at once."""
    questions = {"user_name": form("name"), "greeting": sample("Greet."), "client_roots": roots()}
    return unanswered(params, questions, "gathering") or answers(params)


@tool("test_input_required_result_multi_round")
async def ask_twice(ctx, params):
    """Asks two questions, one after the other."""
    if params.request_state != "second" and (
        first := unanswered(params, {"step1": form("name")}, "first")
    ):
        return first
    return unanswered(params, {"step2": form("color")}, "second") or answers(params)


@tool("test_input_required_result_capabilities")
async def ask_what_is_declared(ctx, params):
    """Asks only the kinds of question that the client declared."""
    offered = {"elicitation": form("name"), "sampling": sample("Greet."), "roots": roots()}
    questions = {kind: question for kind, question in offered.items() if declares(ctx, kind)}
    return unanswered(params, questions) or answers(params) or "Nothing to ask."
