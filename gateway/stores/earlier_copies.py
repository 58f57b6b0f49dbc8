"""Finds a whole write that was made from an older copy than its caller's latest read.

A window whose chats cannot be told apart is one reader, so one chat's read counts for another.
Its relay therefore sends the revisions that the window was given before its latest ones.
"""

from collections import Counter

from msgspec.structs import replace

from gateway.policy.plan import Plan
from gateway.policy.presented import Note, Presented, Since
from gateway.policy.revision import IfMatch, Token
from gateway.policy.snapshot import Snapshot
from gateway.stores.call import Call
from gateway.stores.store import Store
from gateway.tasks import off_loop

_MOST_COPIES = 8


async def heed(
    store: Store, call: Call, plan: Plan, found: Snapshot, presented: Presented
) -> Presented:
    """Present an earlier copy's revision if the write would undo all that has changed since it.

    The write then conflicts like any stale one, and is not merged, since its base is a guess.
    """
    merge = plan.rule.merge
    if not (presented.by_notes and merge and merge.text and len(found.named) == 1):
        return presented
    (item,), text = found.named.values(), plan.arguments.get(merge.text)
    if not (presented.current(item) and isinstance(text, str) and isinstance(item.content, str)):
        return presented
    tokens = IfMatch(call.earlier).candidates(item.key)[-_MOST_COPIES:]
    wanted = [(item.key, each.revision) for each in reversed(tokens)]
    for copy in filter(None, await store.ledger.versions(store.name, wanted) if wanted else ()):
        if await off_loop(item.size, undoes, str(copy.content), item.content, text):
            note = Note(copy.revision, Since.MOVED_ON)
            return replace(
                presented, tokens={item.key: [Token(copy.revision)]}, notes={item.key: note}
            )
    return presented


def undoes(earlier: str, current: str, written: str) -> bool:
    """Return whether each line that came since `earlier` is lost, and each that went is back."""
    then, now, new = (
        Counter(filter(str.strip, each.splitlines())) for each in (earlier, current, written)
    )
    lost = all(new[line] <= then[line] for line in now - then)
    return then != now and lost and all(new[line] >= then[line] for line in then - now)
