"""The revisions that one reader has been given, where that reader may be several chats.

`stores/earlier_copies.py` says what the gateway does with them.
"""

_MOST_ITEMS, _MOST_EARLIER, _MOST_SENT = 10_000, 8, 200


class GivenRevisions:
    def __init__(self) -> None:
        self._given: dict[str, list[str]] = {}  # by key; the latest is last in both
        self._refused: set[str] = set()  # the keys whose write conflicted since their last read

    def earlier(self) -> str:
        """Return those that a later revision of the same item has followed."""
        revisions = [each for given in self._given.values() for each in given[:-1]]
        return " ".join(revisions[-_MOST_SENT:])

    def add(self, key: str, revision: str) -> None:
        given = self._given.pop(key, [])[-_MOST_EARLIER:]
        if key in self._refused and given[-1:] == [revision]:
            given = []  # The item is unchanged, so the conflict was over an earlier copy.
        self._refused.discard(key)
        self._given[key] = [*(each for each in given if each != revision), revision]
        if len(self._given) > _MOST_ITEMS:
            del self._given[next(iter(self._given))]

    def note_conflict(self, key: str) -> None:
        if key in self._given:
            self._refused.add(key)
