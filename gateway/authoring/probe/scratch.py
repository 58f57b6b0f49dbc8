"""The probe's own item in a store, read and written as the pack's `probe` says."""

import asyncio
import re
import secrets
import time
from dataclasses import dataclass, field

from gateway.authoring.client import Client, report_of
from gateway.authoring.probe.evidence import brief
from gateway.cel.expression import Scope
from gateway.packs.lookup import targets_of
from gateway.packs.pack import Pack, ProbeCall, ProbeRead, case_for
from gateway.policy.tools.tool import Tool
from gateway.wire import jsontext
from gateway.wire.jsontext import Json
from gateway.wire.messages import result_text

PREFIX = "coherence-probe-"
_WORD = re.compile(r"w-(?:[a-z]+[0-9]?|[0-9]{3})")  # what the probe writes, in any wrapping
_PATIENCE = 15  # seconds for a write to show, besides the pack's `visible_within`


class Stuck(Exception):
    """A step did not do what it must for the probe to go on."""

    def __init__(self, message: str, outcome: str = "") -> None:
        super().__init__(message)
        self.outcome = outcome


@dataclass
class Reply:
    tool: str
    arguments: Json
    result: Json
    refused: bool
    earlier: list[str] = field(default_factory=list)  # the texts of the step's other calls

    @property
    def report(self) -> Json:
        return report_of(self.result)

    @property
    def outcome(self) -> str:
        """Empty without the gateway."""
        return str(self.report.get("outcome", ""))

    @property
    def texts(self) -> list[str]:
        return [*self.earlier, result_text(self.result)]

    @property
    def revisions(self) -> str:
        items = self.report.get("items", ())
        return ",".join(item["revision"] for item in items if "revision" in item)

    def accepted(self) -> "Reply":
        if self.refused:
            call = f"{self.tool} {brief(self.arguments)}"
            raise Stuck(f"{call} was answered with {brief(self.texts[-1])}", self.outcome)
        return self


class Scratch:
    """One item. Each method acts as the agent whose client it is given."""

    def __init__(self, pack: Pack, variables: Json, tools: dict[str, Json]) -> None:
        assert pack.probe
        self.name = PREFIX + secrets.token_hex(6)
        self.pack, self.steps, self._variables = pack, pack.probe, variables
        self._if_match = {
            call.tool: Tool(tools[call.tool], pack.tools[call.tool], explicit=False).if_match
            for call in self.steps.calls()
        }
        waits = (rule.visible_within or 0 for rule in pack.rules())
        self.patience = _PATIENCE + max(pack.visible_within, *waits)
        self.may_exist = False
        self._key = ""  # that the server assigned
        self._marks = {self.name}  # and each word written to it

    async def read(self, agent: Client) -> Reply:
        return await self._call(agent, self.steps.read, self._scope(), "")

    def words(self, read: Reply) -> list[str]:
        return _WORD.findall(self.steps.read.value(self._scope(read)))

    async def wait_for(self, agent: Client, word: str, seconds: float) -> tuple[Reply, int]:
        """The first read that shows `word`, or else the last; and how many there were."""
        deadline, reads = time.monotonic() + seconds, 0
        while True:
            read, reads, late = await self.read(agent), reads + 1, time.monotonic() > deadline
            # `value` may have nothing to work on until the item shows.
            if late or (not read.refused and word in jsontext.text(read.result)):
                return read.accepted(), reads
            await asyncio.sleep(min(0.005 * reads, 0.25))

    async def showing(self, agent: Client, word: str) -> tuple[Reply, int]:
        read, reads = await self.wait_for(agent, word, self.patience)
        if word not in self.words(read):
            raise Stuck(f"{word} was written, but `probe.read` does not show it", "read")
        return read, reads

    async def create(self, agent: Client, value: str) -> Reply:
        existed, self.may_exist = self.may_exist, True
        reply = await self.write(agent, self.steps.create, value)
        if reply.refused and not reply.earlier and reply.outcome not in ("not_applied", "unknown"):
            self.may_exist = existed
        elif not reply.refused:
            self._key = self._assigned(reply)
        return reply

    @property
    def has_assigned_key(self) -> bool:
        """Whether the probe's calls go by a key that the server gave it."""
        return any("key" in call.arguments.names for call in self.steps.calls()) and bool(self._key)

    def _assigned(self, reply: Reply) -> str:
        scope = Scope(_servers_own(reply), args=reply.arguments, vars=self._variables)
        rule = case_for(self.pack.tools[reply.tool], scope)
        made = targets_of(rule.created, scope, 1) if rule and rule.created else ()
        return made[0]["key"] if made else ""

    async def correct(self, agent: Client, value: str, read: Reply) -> Reply:
        return await self.write(agent, self.steps.correct, value, read)

    async def write(
        self, agent: Client, calls: list[ProbeCall], value: str, read: Reply | None = None
    ) -> Reply:
        """The reply to the last call, or to the first that is refused."""
        scope, revisions = self._scope(read, value), read.revisions if read else ""
        if read and any({"text", "data"} & {*call.arguments.names} for call in calls):
            # Such a call may take its target from the read, which must not be someone else's item.
            seen = jsontext.text(read.result)
            if not any(mark in seen for mark in self._marks):
                raise Stuck(f"`probe.read` gave {brief(read.texts[-1])}, not the scratch item")
        self._marks.update(value.split())
        texts: list[str] = []
        for call in calls:
            reply = await self._call(agent, call, scope, revisions)
            reply.earlier = texts
            if reply.refused:
                break
            texts, revisions = reply.texts, reply.revisions if read else ""
        return reply

    async def remove(self, agent: Client) -> None:
        if self.may_exist and self.steps.remove:
            (await self.write(agent, self.steps.remove, "", await self.read(agent))).accepted()
            self.may_exist = False

    def _scope(self, read: Reply | None = None, value: str = "") -> Scope:
        result = _servers_own(read) if read else None
        return Scope(
            result, name=self.name, key=self._key or self.name, value=value, vars=self._variables
        )

    async def _call(
        self, agent: Client, call: ProbeCall | ProbeRead, scope: Scope, revisions: str
    ) -> Reply:
        arguments = call.arguments(scope)
        if revisions:
            arguments = arguments | {self._if_match[call.tool]: revisions}
        result = await agent.call_to_the_end(call.tool, arguments)
        refused = bool(result.get("isError"))
        if not refused and not report_of(result):
            refused = self._says_no(call.tool, arguments, result)
        return Reply(call.tool, arguments, result, refused)

    def _says_no(self, tool: str, arguments: Json, result: Json) -> bool:
        """A server gets credit for a refusal in a result that it marks as a success."""
        scope = Scope(result, args=arguments, vars=self._variables)
        rule = case_for(self.pack.tools[tool], scope)
        return bool(rule and any(test and test(scope) for test in (rule.conflict, rule.failed)))


def _servers_own(reply: Reply) -> Json:
    """The result without the gateway's words, as the pack's author knows it."""
    return (
        {**reply.result, "content": reply.result["content"][:-1]} if reply.report else reply.result
    )
