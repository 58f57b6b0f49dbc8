"""Random stories of one entity, and an oracle for the revert of all that bob wrote in it.

Each observation is tagged with all who wrote it. Nothing here imports the gateway.
"""

SUBJECTS = ["price", "owner", "port", "deadline", "region", "budget", "version", "manager"]


class GraphStory:
    """`calls` has each write after the first as the observations that it adds and removes."""

    sets = ("observations",)

    def __init__(self, rng):
        self._rng, self._numbers = rng, iter(rng.sample(range(1000), 50))
        first = [self._fact() for _ in range(rng.randint(1, 5))]
        self.writers, self.calls, self.again = ["first"], [], [[]]
        self.versions = [{"name": "it", "entityType": "thing", "observations": first}]
        self._good = set(first)  # what the others alone would have left
        self._bad = {}  # what bob added, each with the good observation that it replaced
        self._hopeless = False
        authors = ["bob", *rng.choices(["bob", "alice", "carol"], k=rng.randint(1, 4))]
        for author in authors:
            self._act(author)

    def _fact(self):
        return f"{self._rng.choice(SUBJECTS)} is {next(self._numbers)}"

    def _act(self, author):
        rng, held, roll = self._rng, self.versions[-1]["observations"], self._rng.random()
        old = rng.choice(held) if held else None
        missing = sorted(self._good.difference(held))
        if roll < 0.1 and missing and author != "bob":
            self._write(author, [rng.choice(missing)], [])
        elif roll < 0.4 or not old:
            self._write(author, [self._fact()], [])
        elif roll < 0.52:
            self._write(author, [old, *[self._fact()] * (roll < 0.46)], [])
        elif roll < 0.7:
            self._write(author, [], [old])
        else:
            new, original = f"{old.split()[0]} is {next(self._numbers)}", self._bad.get(old, old)
            if original not in held and original in self._good and author != "bob" and roll < 0.8:
                new = original
            if rng.random() < 0.5:
                self._write(author, [new], [old])
            else:  # as agents do who have no tool that replaces
                for adds, removes in rng.sample([([new], []), ([], [old])], 2):
                    self._write(author, adds, removes)
            if author == "bob":
                self._bad[new] = original
            elif original not in (old, new) and original in self._good:
                self._bad[new] = original  # Hers stands in the stead of what he owes.

    def _write(self, author, adds, removes):
        held = self.versions[-1]["observations"]
        now = [each for each in held if each not in removes] + [a for a in adds if a not in held]
        self.again.append([n for n, each in enumerate(held) if each in adds])
        self.versions.append(self.versions[-1] | {"observations": now})
        self.writers.append(author)
        self.calls.append((adds, removes))
        if author != "bob":
            self._good = (self._good | {*adds}) - {*removes}

    def fault(self, result):
        """Say what is wrong with this as the result of a revert that reports success."""
        if result is None or result["entityType"] != "thing":
            return "the entity is gone"
        held, now = set(result["observations"]), set(self.versions[-1]["observations"])
        if held != self._good:
            return f"it has {held - self._good}, and lacks {self._good - held}"
        if any(new in held and old in held - now for new, old in self._bad.items()):
            return "the old value would land beside what another wrote in its stead"
        return None
