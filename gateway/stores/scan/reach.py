"""Which keys a scan takes in, by `history.include` and the pack's defaults."""

from gateway.config.settings import History
from gateway.packs.scan import Scan
from gateway.policy.access import wildcard


class Reach:
    def __init__(self, history: History, scan: Scan) -> None:
        self.patterns = history.include or scan.include or ["*"]
        self._skip = [*map(wildcard, scan.skip)]
        self.everything = self.patterns == ["*"] and not self._skip

    def takes(self, key: str) -> bool:
        return self.everything or any(wildcard(each)(key) for each in self._unskipped(key))

    def enters(self, folder: str) -> bool:
        """Whether it may take a key that starts like this."""
        starts = (each.partition("*") for each in self._unskipped(folder))
        return any(s.startswith(folder) or (star and folder.startswith(s)) for s, star, _ in starts)

    def _unskipped(self, path: str) -> list[str]:
        """The patterns that spell each name in the path that would otherwise be skipped."""
        skipped = {name for name in path.split("/") if any(skip(name) for skip in self._skip)}
        return [each for each in self.patterns if skipped.issubset(each.split("/"))]
