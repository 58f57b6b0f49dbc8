"""The gateway's answer to a hook. The host does the writing, so this sends no write of its own."""

from functools import lru_cache

from gateway.coherence import admission, refusals
from gateway.coherence.tools import find_tool, plan_call
from gateway.coherence.write.survey import with_bases
from gateway.failure import Failure
from gateway.laptop.given_revisions import GivenRevisions
from gateway.laptop.hooks.announced import Announced, Announcements, comparable
from gateway.laptop.hooks.question import Question
from gateway.ledger.base import View
from gateway.ledger.rows import slot
from gateway.merge import diff
from gateway.packs.lookup import Address
from gateway.policy.access import Principal
from gateway.policy.decision import decide
from gateway.policy.outcome import Outcome, Reason
from gateway.policy.presented import Note, Presented, Since
from gateway.policy.report import Refusal, quoted
from gateway.policy.snapshot import Item, Snapshot
from gateway.stores import earlier_copies, notes, records
from gateway.stores.call import Call
from gateway.stores.lookup import look_up, present
from gateway.stores.scan.recording import Recorder
from gateway.stores.scan.scan import scan_items
from gateway.stores.store import Store
from gateway.tasks import off_loop
from gateway.telemetry.trace import Trace

_WRITE = "write_memory_file"  # the tool of policies/files.yaml that every host's write stands for
_ADVICE = {
    Reason.DELETED: "If it should exist after all, repeat your call.",
    None: "If the file is too long to read whole, edit a part of it instead.",
}


class Guard:
    """One for each gateway. It remembers what must last from one hook to the next."""

    def __init__(self) -> None:
        self.announced = Announcements()
        self._given = lru_cache(256)(lambda _chat: GivenRevisions())

    async def answer(self, store: Store, question: Question) -> str:
        """Return why a write is denied, or what to tell its model after it. Raises Failure."""
        use = _Use(store, question, self.announced, self._given(question.chat))
        try:
            return await getattr(use, question.step)() or ""
        except Refusal as refusal:
            raise Failure(refusal.report.message.rstrip(".")) from None


class _Use:
    """One use of a host's tool on one file."""

    def __init__(
        self, store: Store, question: Question, announced: Announcements, given: GivenRevisions
    ) -> None:
        if not store.policy or not store.policy.pack.lookup:
            raise Failure("the store `files` has lost its pack")
        self._store, self._policy, self._question = store, store.policy, question
        self._announced, self._given, self._path = announced, given, question.path
        self._address = Address(store.policy.pack.lookup, {"key": question.path})
        self._call = Call(Principal.of(question.host), "tools/call", {"name": _WRITE}, Trace())
        self._call.chat = question.chat[:128]
        self._call.agent = f"{question.chat}/{question.sub_agent or ''}"
        self._call.earlier = given.earlier() if question.sub_agent is None else ""

    async def read(self) -> None:
        item, _ = await self._look()
        if comparable(item.content) == comparable(self._question.text):
            await self._note(item)

    async def before(self) -> str | None:
        item, view = await self._look()
        note = notes.held(view, Snapshot({item.key: item})).get(item.key)
        result = self._question.result_on(item.content)
        try:
            await self._check(item, note, result)
        except Refusal as refusal:
            return await self._deny(refusal)
        informed = item.absent or bool(note and note.revision == item.revision)
        self._announced.add(write := Announced(self._question, item, informed))
        write.expect_on(item.content)
        return None

    async def _check(self, item: Item, note: Note | None, result: str | None) -> None:
        """Decide as on a whole write through the gateway. Raises Refusal."""
        store, policy, call, question = self._store, self._policy, self._call, self._question
        text = f"{item.content or ''}\n{question.new}" if result is None else result
        call.params = {"name": _WRITE, "arguments": {"path": self._path, "text": text}}
        plan = await plan_call(store, policy, call, await find_tool(store, call))
        await admission.admit(store, policy, call, plan)
        if question.is_edit:  # The host makes it on whatever the file holds by then.
            note = Note(item.revision) if item.revision else None
        # Nobody would write a merge's result, and a note of this kind is never merged from.
        noted = {item.key: note._replace(since=Since.MOVED_ON)} if note else {}
        presented = Presented.of(plan, found := Snapshot({item.key: item}), noted)
        if not question.is_edit:
            presented = await earlier_copies.heed(store, call, plan, found, presented)
        presented = await with_bases(store, store.ledger, found, presented)
        decided = await off_loop(plan.size + item.size, decide, policy, plan, found, presented)
        if isinstance(decided, Refusal):
            raise decided

    async def _deny(self, refusal: Refusal) -> str:
        report, tool = refusal.report, self._question.tool
        await refusals.record_refusal(self._store, self._call, tool, refusal, [self._path])
        if report.outcome in (Outcome.CONFLICT, Outcome.PRECONDITION_REQUIRED):
            report.advice = _ADVICE.get(report.reason)
            self._given.note_conflict(self._path)
        if report.reason is Reason.DELETED:  # No hook hears of a read that finds no file.
            await notes.after_read(self._store, self._call, [], [self._path])
        return report.to_text()

    async def after(self) -> str | None:
        question = self._question
        write = self._announced.get(question) or Announced(question)
        base = write.base.content if write.base else None
        replaced = base if question.replaced is None else question.replaced
        result = question.result_on(replaced)
        slipped_in = write.base is not None and comparable(replaced) != comparable(base)
        self._announced.add(write)
        try:
            if slipped_in:
                await self._record_overwritten(write, replaced)
            on_disk = (await self._look_up()).content
            write.result = written = comparable(on_disk if result is None else result)
            if write.base and written != comparable(on_disk):
                await self._record_overwritten(write, result)
            item, _ = await self._look()
        finally:
            self._announced.remove(question)
        knows_all = not question.is_edit or (write.informed and not slipped_in)
        if knows_all and written == comparable(item.content):
            await self._note(item)
        return self._tell_of(base, replaced) if slipped_in else None

    async def _record_overwritten(self, write: Announced, text: str | None) -> None:
        """Put on record a text that was in the file too briefly for a scan to find it."""
        if text is None or comparable(text) in write.recorded:
            return
        if write.base and "\r\n" in (write.base.content or "") and "\r\n" not in text:
            text = text.replace("\n", "\r\n")  # Hosts report a text with plain line ends.
        store = self._store
        recorder = Recorder(store, await store.ledger.view(store.name, []), {}, settled=True)
        await recorder.add(present(store, self._path, self._address, text))
        await recorder.flush()

    def _tell_of(self, base: str | None, replaced: str | None) -> str:
        old, new = (text and text.replace("\r\n", "\n") for text in (base, replaced))
        fate = "Your write replaced that change. Read the file, and put back what should stay."
        if self._question.is_edit:
            fate = "Your edit was made on top of that. Read the file before you write it whole."
        lines = diff.changes(old, new).splitlines()
        said = f"Another writer changed {quoted(self._path)} just before your write. {fate}"
        return "\n    ".join([f"[coherence-gateway] {said} Their change is on record:", *lines])

    async def _look(self) -> tuple[Item, View]:
        """Put the file on record as it is, and return it with its author and the chat's notes."""
        store = self._store
        await scan_items(store, [self._address])
        found = Snapshot({self._path: await self._look_up()})
        slots = [slot(self._path), notes.UNREAD]
        view = await store.ledger.view(store.name, slots, reader=notes.reader(self._call))
        return records.attributed(self._policy, view, found)[0].named[self._path], view

    async def _look_up(self) -> Item:
        await self._store.list_tools()
        found = await look_up(self._store, {self._path: self._address}, self._call.trace)
        return found.named[self._path]

    async def _note(self, item: Item) -> None:
        if item.revision:
            seen = {"key": item.key, "revision": item.revision}
            await notes.after_read(self._store, self._call, [seen], [])
            self._given.add(item.key, item.revision)
