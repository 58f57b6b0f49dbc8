"""What the journal says of one item, as a row of versions that attribution can follow."""

from collections.abc import AsyncIterator, Iterable, Sequence
from typing import Any, NamedTuple

from gateway.ledger.base import Journal
from gateway.merge.attribution.items import Step
from gateway.operations.history.past import ABSENT, revision_in
from gateway.packs.pack import Pack
from gateway.policy.outcome import Event, Outcome
from gateway.wire.jsontext import Json

LOST: Any = object()  # the content of a version that is not kept

_VERSIONS = 32  # of one item, read at once
_SUCCESSES = (Outcome.APPLIED, Outcome.UNCHANGED, Outcome.UNVERIFIED)


class Write(NamedTuple):
    """What an entry says of one key. A revision is None if it is not known."""

    before: str | None
    after: str | None
    id: str = ""  # empty for a change that no entry records
    outcome: str = Event.DRIFT
    time: str | None = None
    sent: str | None = None
    principal: str | None = None
    chat: str | None = None
    restores: bool = False  # An operator's revert made it.
    reverts: Sequence[str] = ()
    again: Sequence[int] | None = ()
    forgotten: bool = False
    renamed_to: str | None = None

    @property
    def idle(self) -> bool:
        """Whether it is known to have changed nothing, and to have written nothing again."""
        return bool(self.before) and self.before == self.after and self.again == ()

    def entry(self, key: str) -> Json:
        """Return as much of its journal entry as concerns this key."""
        named = ("id", "outcome", "time", "sent", "principal")
        sides = {"before": self.before, "after": self.after}
        return {name: getattr(self, name) for name in named} | {
            side: {key: None if each == ABSENT else each} if each else {}
            for side, each in sides.items()
        }


def writes_in(entry: Json, pack: Pack | None) -> Iterable[tuple[str, Write]]:
    """Yield each key of an entry that may have changed something, with what it did to that key."""
    taken, again = set(entry.get("taken", ())), entry.get("again", {})
    sides = {
        key: (revision_in(entry, "before", key), revision_in(entry, "after", key))
        for key in entry["keys"]
    }
    rules = pack.tools.get(entry["tool"], []) if pack else []
    only_adds = bool(rules) and all(rule.kind in ("append", "create") for rule in rules)
    filled = (key for key, (old, new) in sides.items() if new not in (old, ABSENT, None))
    destination = next(filled, None) if rules else None
    common = Write(
        *(None, None, entry["id"], entry["outcome"], entry["time"], entry.get("sent")),
        *(entry["principal"], entry.get("chat"), entry["tool"] == "revert"),
        forgotten=entry.get("forgotten", False),
    )
    for key, (before, after) in sides.items():
        # Older entries do not say what an add that changed nothing named, so it may be anything.
        repeated = again.get(key, None if only_adds and before == after != ABSENT else ())
        gone = after == ABSENT != before and key not in taken
        yield (
            key,
            common._replace(
                before=before,
                after=after,
                reverts=() if key in taken else entry.get("reverts", ()),
                again=repeated if entry["outcome"] in _SUCCESSES else (),
                renamed_to=destination if gone else None,
            ),
        )


def joined(writes: Sequence[Write], now: str | None, settled: bool = True) -> list[Write]:
    """Return the writes so that each starts where the last ended, and the last ends at `now`.

    A write that was not read back left what was found next. `settled` says that no write was
    under way when `now` was read. What no entry explains becomes a write with no id.
    """
    row: list[Write] = []
    for n, write in enumerate(writes):
        if write.after is None and not write.forgotten:
            met = writes[n + 1].before if n + 1 < len(writes) else now if settled else None
            write = write._replace(after=met)
        if row and write.before and write.before != row[-1].after:
            row.append(Write(row[-1].after, write.before))
        row.append(write)
    if row and now and row[-1].after != now:
        row.append(Write(row[-1].after, now))
    return row


async def contents(
    journal: Journal, store: str, wanted: Sequence[tuple[str, str | None]]
) -> list[Any]:
    """For each key and revision: the content, None for an absent item, or LOST."""
    asked = [*dict.fromkeys((key, each) for key, each in wanted if each and each != ABSENT)]
    kept = await journal.versions(store, asked) if asked else []
    found = {name: version.content for name, version in zip(asked, kept, strict=True) if version}
    return [None if name[1] == ABSENT else found.get(name, LOST) for name in wanted]  # type: ignore[arg-type]


async def steps(
    journal: Journal, store: str, key: str, row: Sequence[Write], known: Json
) -> AsyncIterator[tuple[list[Write], Step]]:
    """Yield each version that these writes left and that is kept, with the writes that led to it.

    `known` has contents by revision that need not be in the history.
    """
    run: list[Write] = []
    for start in range(0, len(row), _VERSIONS):
        some = row[start : start + _VERSIONS]
        kept = await contents(journal, store, [(key, write.after) for write in some])
        for write, content in zip(some, kept, strict=True):
            run.append(write)
            if (content := known.get(write.after or "", content)) is not LOST:
                restores = all(each.restores for each in run)
                again = write.again if len(run) == 1 or write.again == () else None
                yield run, Step(content, restores, again, write.principal)
                run = []
