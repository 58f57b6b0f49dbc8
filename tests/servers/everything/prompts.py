"""Prompts, and completion of their arguments."""

from mcp import MCPError, types

from .content import IMAGE, embedded, text
from .questions import answers, form, unanswered

ASKS_FIRST = "test_input_required_result_prompt"

# name: (description, required arguments)
PROMPTS = {
    "test_simple_prompt": ("One line of text.", []),
    "test_prompt_with_arguments": ("Repeats its arguments.", ["arg1", "arg2"]),
    "test_prompt_with_embedded_resource": ("Embeds a resource.", ["resourceUri"]),
    "test_prompt_with_image": ("Shows an image.", []),
    ASKS_FIRST: ("Asks the user for context first.", []),
}


async def list_prompts(ctx, params):
    return types.ListPromptsResult(
        prompts=[
            types.Prompt(
                name=name,
                description=description,
                arguments=[types.PromptArgument(name=each, required=True) for each in arguments],
            )
            for name, (description, arguments) in PROMPTS.items()
        ]
    )


async def get_prompt(ctx, params):
    if params.name == ASKS_FIRST:
        question = unanswered(params, {"user_context": form("context")})
        return question or from_user(text(answers(params)))
    match params.name, params.arguments:
        case "test_simple_prompt", _:
            return from_user(text("Say something."))
        case "test_prompt_with_arguments", {"arg1": first, "arg2": second}:
            return from_user(text(f"Compare {first} with {second}."))
        case "test_prompt_with_embedded_resource", {"resourceUri": uri}:
            return from_user(embedded(uri), text("Summarise it."))
        case "test_prompt_with_image", _:
            return from_user(IMAGE, text("Describe it."))
    raise MCPError(types.INVALID_PARAMS, f"Unknown prompt or missing argument: {params.name}")


def from_user(*blocks):
    return types.GetPromptResult(
        messages=[types.PromptMessage(role="user", content=block) for block in blocks]
    )


async def complete(ctx, params):
    values = [word for word in ("parent", "part", "test") if word.startswith(params.argument.value)]
    return types.CompleteResult(
        completion=types.Completion(values=values, total=len(values), has_more=False)
    )
