"""Tells the gateway which chat of a window a call comes from.

One window may hold many chats and sub-agents, each with its own copy of what it has read.
"""

import hashlib
import os
import re

from gateway.laptop.hooks import tool_calls
from gateway.policy.outcome import Outcome
from gateway.policy.report import REPORT
from gateway.wire.jsontext import Json, member
from gateway.wire.request import Request

_CHAT_IDS = ("vscode.conversationId", "threadId")  # in a call's `_meta`, from VS Code and Codex
_TOOL_USE = "claudecode/toolUseId"
_MOST_ITEMS, _MOST_EARLIER, _MOST_SENT = 10_000, 8, 200


class Chats:
    """For a host that names no chat, it remembers which revisions the window has been given."""

    def __init__(self) -> None:
        self._window = os.urandom(12).hex()
        self._given: dict[str, list[str]] = {}  # by key; the latest is last in both
        self._refused: set[str] = set()  # the keys whose write conflicted since their last read

    def headers(self, request: Request) -> dict[str, str]:
        meta = member(request.params, "_meta")
        named = next(filter(None, map(meta.get, _CHAT_IDS)), None)
        if who := (named, "") if isinstance(named, str) else tool_calls.caller(meta.get(_TOOL_USE)):
            chat, sub_agent = map(_fit_for_a_header, who)
            return {"Coherence-Agent": f"{chat}/{sub_agent}", "Coherence-Chat": chat}
        told = {"Coherence-Agent": self._window, "Coherence-Chat": self._window[:12]}
        if earlier := [each for given in self._given.values() for each in given[:-1]]:
            told["Coherence-Earlier"] = " ".join(earlier[-_MOST_SENT:])
        return told

    def note(self, answer: Json) -> None:
        """Take in the report of a call's answer."""
        report = member(member(member(answer, "result"), "_meta"), REPORT)
        outcome = report.get("outcome")
        for item in report.get("items", ()):
            key, revision = item.get("key"), item.get("revision")
            if outcome == Outcome.CONFLICT and key in self._given:
                self._refused.add(key)
            elif isinstance(key, str) and isinstance(revision, str) and revision.isalnum():
                self._add(key, revision)

    def _add(self, key: str, revision: str) -> None:
        given = self._given.pop(key, [])
        if key in self._refused and given[-1:] == [revision]:
            given = []  # Nothing had changed, so an earlier copy was the reason, and has been told.
        self._refused.discard(key)
        self._given[key] = [
            *(each for each in given[-_MOST_EARLIER:] if each != revision),
            revision,
        ]
        if len(self._given) > _MOST_ITEMS:
            del self._given[next(iter(self._given))]


def _fit_for_a_header(name: str) -> str:
    if re.fullmatch(r"[\w.:-]{0,60}", name, re.ASCII):
        return name
    return hashlib.sha256(name.encode(errors="replace")).hexdigest()[:24]
