"""Tells the gateway which chat of a window a call comes from.

One window may hold many chats and sub-agents, each with its own copy of what it has read.
"""

import hashlib
import os
import re

from gateway.laptop.given_revisions import GivenRevisions
from gateway.laptop.hooks import tool_calls
from gateway.policy.outcome import Outcome
from gateway.policy.report import REPORT
from gateway.wire.jsontext import Json, member
from gateway.wire.request import Request

_CHAT_IDS = ("vscode.conversationId", "threadId")  # in a call's `_meta`, from VS Code and Codex
_TOOL_USE = "claudecode/toolUseId"


class Chats:
    """For a host that names no chat, it remembers which revisions the window has been given."""

    def __init__(self) -> None:
        self._window = os.urandom(12).hex()
        self._given = GivenRevisions()

    def headers(self, request: Request) -> dict[str, str]:
        meta = member(request.params, "_meta")
        named = next(filter(None, map(meta.get, _CHAT_IDS)), None)
        if who := (named, "") if isinstance(named, str) else tool_calls.caller(meta.get(_TOOL_USE)):
            chat, sub_agent = map(_fit_for_a_header, who)
            return {"Coherence-Agent": f"{chat}/{sub_agent}", "Coherence-Chat": chat}
        told = {"Coherence-Agent": self._window, "Coherence-Chat": self._window[:12]}
        if earlier := self._given.earlier():
            told["Coherence-Earlier"] = earlier
        return told

    def note(self, answer: Json) -> None:
        """Take in the report of a call's answer."""
        report = member(member(member(answer, "result"), "_meta"), REPORT)
        outcome = report.get("outcome")
        for item in report.get("items", ()):
            key, revision = str(item.get("key")), item.get("revision")
            if outcome == Outcome.CONFLICT:
                self._given.note_conflict(key)
            elif isinstance(revision, str) and revision.isalnum():
                self._given.add(key, revision)


def _fit_for_a_header(name: str) -> str:
    if re.fullmatch(r"[\w.:-]{0,60}", name, re.ASCII):
        return name
    return hashlib.sha256(name.encode(errors="replace")).hexdigest()[:24]
