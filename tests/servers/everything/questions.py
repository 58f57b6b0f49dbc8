"""What the server asks of a client, and the 2026-07-28 round trip that carries it."""

from mcp import types

from .content import text


def form(field, kind="string"):
    schema = {"type": "object", "properties": {field: {"type": kind}}, "required": [field]}
    return types.ElicitRequest(
        params=types.ElicitRequestFormParams(message=f"Fill in {field}.", requested_schema=schema)
    )


def sample(prompt):
    message = types.SamplingMessage(role="user", content=text(prompt))
    return types.CreateMessageRequest(
        params=types.CreateMessageRequestParams(messages=[message], max_tokens=100)
    )


def roots():
    return types.ListRootsRequest()


def unanswered(params, questions, state=None):
    """The result that asks `questions`, or None once all are answered and `state` is back."""
    answered = questions.keys() <= (params.input_responses or {}).keys()
    if answered and params.request_state == state:
        return None
    return types.InputRequiredResult(input_requests=questions, request_state=state)


def answers(params):
    """The client's answers as text, so that a test can see that they arrived."""
    return "; ".join(
        f"{key}={answer.model_dump_json(by_alias=True, exclude_none=True)}"
        for key, answer in (params.input_responses or {}).items()
    )
