"""Puts the probe's questions to a store: directly, and through a gateway of its own."""

import time
from contextlib import AsyncExitStack, aclosing, suppress
from dataclasses import dataclass

from gateway.authoring import fit
from gateway.authoring.client import Client, Say, connect, first_contact, overheard
from gateway.authoring.coverage import Coverage
from gateway.authoring.probe.evidence import Evidence
from gateway.authoring.probe.own_gateway import own_gateway
from gateway.authoring.probe.questions import QUESTIONS, WRITERS, Operator, Trial, Verdict, titles
from gateway.authoring.probe.scratch import PREFIX, Scratch, Stuck
from gateway.cel.expression import ExpressionError
from gateway.config.load import Config
from gateway.config.packs import place
from gateway.failure import Failure
from gateway.upstream.channel import UpstreamError
from gateway.wire.jsontext import Json

DIRECTLY, GUARDED = "directly", "through the gateway"
RACES = (
    "The probe shares no locks with a running gateway, and half of its writes race unguarded. "
    "On a server that rewrites one file for each call, that can undo what others write "
    "meanwhile, or damage the file. Probe a copy, or a store that is idle and backed up."
)
_SETBACKS = (Stuck, ExpressionError, UpstreamError)


@dataclass
class Findings:
    questions: dict[str, str]  # by letter, as the answers are
    direct: dict[str, Verdict]
    guarded: dict[str, Verdict]
    left: list[str]  # the scratch items that are still in the store
    tools: Coverage
    missing: str | None  # the memory's main write, if the pack does not guard it
    passed: bool


class Probe:
    """Raises Failure if the store cannot be probed. `say` is told of each step."""

    def __init__(self, config: Config, store: str, say: Say, writes: int) -> None:
        self._say, self._writes, self._titles = say, writes, titles(writes)
        self._config, self._store, self._settings = config, store, config.settings.stores[store]
        if store not in config.packs:
            raise Failure(f"the store {store} has no pack, so nothing is guarded; name one")
        if self._settings.read_only:
            raise Failure(f"the store {store} is read-only, and the probe writes; probe a copy")
        self._documents = config.pack_documents[store]
        self._evidence = Evidence(config.packs[store], self._documents)
        self._pack = pack = self._evidence.pack
        if not pack.probe:
            raise Failure(
                f"{self._documents[0].path} does not say how to make a scratch item; "
                "add `probe`, as docs/drafting.md shows"
            )
        self._steps = pack.probe
        for call in pack.probe.calls():
            if not pack.tools.get(call.tool):
                where = place(self._documents, ("probe",))
                raise Failure(f"{where}: it calls `{call.tool}`; give that a rule under `tools`")
        self._items: list[Scratch] = []
        self._tools: dict[str, Json] = {}
        self._said = 0.0
        self._faults = 0  # of the pack, whichever column showed them

    def warnings(self) -> list[str]:
        fate = "removes them" if self._steps.remove else "LEAVES them, as the pack has no `remove`"
        lines = [
            f"The probe makes two items named {PREFIX}... in the store {self._store}, writes "
            f"to each about {self._writes} times, and {fate}.",
            RACES,
        ]
        if self._settings.command:
            lines.append("It starts its own copy of the server, on the same data.")
        if self._settings.mode == "observe":
            lines.append("The store is in observe mode; the probe shows what `enforce` would do.")
        return lines

    async def run(self) -> Findings:
        try:
            direct, guarded = await self._directly(), await self._through_the_gateway()
        finally:
            left = await self._clean_up()
        passed = not self._faults and all(answer.ok is not False for answer in guarded.values())
        tools = Coverage.of(self._pack, self._tools)
        missing = tools.missing_main_write(self._tools)
        return Findings(self._titles, direct, guarded, left, tools, missing, passed and not missing)

    async def _directly(self) -> dict[str, Verdict]:
        async with AsyncExitStack() as stack:
            # Agents share one child process, as they do behind the gateway.
            agents = [
                await stack.enter_async_context(self._connect())
                for _ in range(1 if self._settings.command else WRITERS)
            ]
            self._tools = await first_contact(agents[0])
            if misfits := list(fit.misfits(self._pack, self._tools)):
                lines = (f"{place(self._documents, at)}: {problem}" for at, problem in misfits)
                raise Failure("\n".join(lines))
            return await self._column(DIRECTLY, (agents * WRITERS)[:WRITERS])

    async def _through_the_gateway(self) -> dict[str, Verdict]:
        gateway = own_gateway(self._config, self._store, self._pack, self._items[0])
        async with gateway as (agents, operator):
            with overheard("gateway.stores.store", 100) as records:
                answers = await self._column(GUARDED, agents, operator)
        errors = filter(None, (getattr(each, "expression_error", None) for each in records))
        for error in {error.expression: error for error in errors}.values():
            self._faults += 1
            self._say(*self._evidence.of_error(error))
        return answers

    async def _clean_up(self) -> list[str]:
        """The names of the items that are left. A wrong rule must not keep one in the store."""
        if self._steps.remove and any(item.may_exist for item in self._items):
            async with self._connect() as client:
                for item in self._items:
                    with suppress(*_SETBACKS):
                        await item.remove(client)
        if left := [item.name for item in self._items if item.may_exist]:
            self._say(f"Not removed; delete by hand: {', '.join(left)}")
        return left

    def _connect(self) -> aclosing[Client]:
        return connect(self._store, self._settings, self._config.base)

    async def _column(
        self, label: str, agents: list[Client], operator: Operator | None = None
    ) -> dict[str, Verdict]:
        item = Scratch(self._pack, self._settings.vars, self._tools)
        self._items.append(item)
        trial = Trial(item, agents, self._progress, self._writes, operator)
        answers = dict.fromkeys(QUESTIONS, Verdict(False, "not measured"))
        try:
            await trial.begin()
            for letter, (_, ask) in QUESTIONS.items():
                self._say(f"{label}: {letter}. {self._titles[letter]}")
                answers[letter] = await ask(trial)
            if operator:  # The last question needs the item that was made directly.
                await item.remove(agents[0])
                with suppress(*_SETBACKS):
                    await operator.other.remove(operator.around)
        except _SETBACKS as error:
            # An unguarded server may break under the race, and that is a finding.
            self._faults += label == GUARDED
            self._explain(label, error)
        return answers

    def _explain(self, label: str, error: Exception) -> None:
        subject = f"the store {self._store} " if isinstance(error, UpstreamError) else ""
        self._say(f"{label}: stopped, as {subject}{error}")
        if isinstance(error, ExpressionError):
            self._say(*self._evidence.of_error(error))
        elif isinstance(error, Stuck):
            self._say(*self._evidence.of_outcome(error.outcome))

    def _progress(self, text: str) -> None:
        if time.monotonic() - self._said > 3:
            self._said = time.monotonic()
            self._say(f"    {text}")
