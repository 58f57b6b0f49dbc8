"""A scripted model on loopback, in the wire formats of three hosts."""

import inspect
import json
from dataclasses import dataclass, field
from itertools import count

from aiohttp import web


@dataclass
class Use:
    """The model calls a tool. `told` becomes what the host then gives it."""

    tool: str
    arguments: dict
    told: str = field(default="", repr=False)


DONE = "The model ends its turn."


class Model:
    """A script has uses of tools, DONE, and functions that run between two of its replies."""

    def __init__(self, script):
        self.left, self._waiting, self._numbers = list(script), {}, count()
        self.app = web.Application(client_max_size=2**26)
        self.app.router.add_post("/v1/messages", self._messages)
        self.app.router.add_post("/v1/responses", self._responses)
        self.app.router.add_post("/v1beta/models/{model}:streamGenerateContent", self._gemini)

    async def _next(self, tools, results):
        """A request without tools is the host's own, such as for a title, and is no step."""
        for name, told in results:
            if use := self._waiting.pop(name, None):
                use.told = json.dumps(told, ensure_ascii=False).replace("\\n", "\n")
        while tools and self.left:
            step = self.left.pop(0)
            if step is DONE:
                break
            if isinstance(step, Use):
                self._waiting[name := f"toolu_{id(self):x}_{next(self._numbers)}"] = step
                return name, step
            if inspect.isawaitable(started := step()):
                await started
        return None, None

    async def _messages(self, http):
        body = await http.json()
        messages = body["messages"]
        results = [
            (block["tool_use_id"], messages[index:])
            for index, message in enumerate(messages)
            if isinstance(message["content"], list)
            for block in message["content"]
            if block["type"] == "tool_result"
        ]
        name, use = await self._next(body.get("tools"), results)
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}
        if use:
            block = {"type": "tool_use", "id": name, "name": use.tool, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(use.arguments)}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{next(self._numbers)}", "type": "message", "role": "assistant"}
        message |= {"model": body["model"], "content": [], "usage": usage}
        ending = {"stop_reason": "tool_use" if use else "end_turn"}
        return _stream(
            {"type": "message_start", "message": message},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": ending, "usage": usage},
            {"type": "message_stop"},
        )

    async def _gemini(self, http):
        body = await http.json()
        parts = (part for each in body["contents"] for part in each["parts"])
        answers = [part["functionResponse"] for part in parts if "functionResponse" in part]
        results = [(name, a) for a in answers for name in self._waiting if a["id"].endswith(name)]
        name, use = await self._next(body.get("tools"), results)
        part = {"text": "Done."}
        if use:
            part = {"functionCall": {"id": name, "name": use.tool, "args": use.arguments}}
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
        return _stream({"candidates": [candidate]})

    async def _responses(self, http):
        body = await http.json()
        results = [(each["call_id"], each["output"]) for each in body["input"] if "output" in each]
        name, use = await self._next(body.get("tools"), results)
        text = {"type": "output_text", "text": "Done."}
        item = {"type": "message", "role": "assistant", "content": [text]}
        if use:
            namespace, _, tool = use.tool.rpartition("__")
            item = {"type": "function_call", "call_id": name, "namespace": namespace, "name": tool}
            item["arguments"] = json.dumps(use.arguments)
        response = {"id": f"resp_{next(self._numbers)}"}
        return _stream(
            {"type": "response.created", "response": response},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": response},
        )


def _stream(*events):
    lines = (
        (f"event: {each['type']}\n" if "type" in each else "") + f"data: {json.dumps(each)}\n\n"
        for each in events
    )
    return web.Response(text="".join(lines), content_type="text/event-stream")
