"""Random stories of one Markdown file, and an oracle for the revert of all that bob wrote in it.

Each line is tagged with its author and its place. Nothing here imports the gateway.
"""

import re
from collections import Counter
from itertools import pairwise

from tests.merge.memories import Writers, places, render, split, texts


class Meddlers(Writers):
    """Besides their own edits, others move, repeat, change and repair what bob wrote."""

    def __init__(self, rng):
        super().__init__(rng)
        self.placed, self.taken = set(), []  # the ids put somewhere in this write; what bob removed

    def _insert(self, document, lines, spots=None):
        self.placed.update(line.id for line in lines)
        return super()._insert(document, lines, spots)

    def swaps_equal_lines(self, old, new):
        """Whether one write both moves and repeats a line, which no reader of it could tell."""
        before = {line.id for line in old}
        moved = {line.text for line in old if line.id in self.placed and line.kind == "text"}
        return any(line.text in moved for line in new if line.id not in before)

    def with_moves_found(self, old, new):
        """To remove a line and add the same in one write is to move it."""
        before, after = ({line.id for line in each} for each in (old, new))
        gone = {line.text: line for line in old if line.id not in after and line.kind == "text"}
        new = [line if line.id in before else gone.pop(line.text, line) for line in new]
        self.placed.update({line.id for line in new} - after)
        return new

    def damage(self, document):
        roll = self.rng.random()
        if roll < 0.05:
            return [] if roll < 0.025 else [self.fact("bob")]
        return self.edit(document, "bob") if document else [self.fact("bob")]

    def meddle(self, document, author):
        rng, roll = self.rng, self.rng.random()
        ids = [None, *(line.id for line in document)]
        his = [n for n, line in enumerate(document) if (line.author, line.kind) == ("bob", "text")]
        if roll < 0.25 and his:
            n = rng.choice(his)
            line, rest = document[n], document[:n] + document[n + 1 :]
            old = [
                each for each, _ in self.taken if each.id == line.replaces and each.id not in ids
            ]
            return rng.choice(
                [
                    lambda: self._insert(rest, [line]),
                    lambda: self._insert(document, [self.line(line.text, author)]),
                    lambda: self.change(document, author, n),
                    lambda: self._insert(rest, old[:1], [n]),
                    lambda: self._insert(document, [self.fact(author)], [n + 1]),
                ]
            )()
        replaced = {*ids, *(line.replaces for line in document)}
        gaps = [(old, ids.index(above)) for old, above in self.taken if above in ids]
        gaps = [(old, n) for old, n in gaps if old.kind == "text" and old.id not in replaced]
        if roll < 0.32 and gaps:  # She writes what he deleted, or something in its stead.
            old, n = rng.choice(gaps)
            other = self.line(re.sub(r"\d+", str(rng.randint(1, 999)), old.text), author)
            same = rng.random() < 0.5 or other.text == old.text
            return self._insert(document, [old if same else other._replace(replaces=old.id)], [n])
        return self.edit(document, author) if document else [self.fact(author)]


class TextStory:
    sets = ()

    def __init__(self, rng):
        writers = Meddlers(rng)
        form = rng.choice(["\n"] * 4 + ["\r\n"]), rng.random() < 0.9, rng.random() < 0.03
        self.documents, self.writers, self.placed = [writers.document()], ["first"], [set()]
        authors = ["bob", *rng.choices(["bob", "alice", "carol"], k=rng.randint(0, 3))]
        for author in [*authors, rng.choice(["alice"] * 3 + ["bob"])]:
            old = new = self.documents[-1]
            while render(new, *form) == render(old, *form) or writers.swaps_equal_lines(old, new):
                new, writers.placed = old, set()
                for _ in range(rng.choice([1, 1, 1, 2])):
                    new = writers.damage(new) if author == "bob" else writers.meddle(new, author)
            new = writers.with_moves_found(old, new)
            if author == "bob":
                left = {line.id for line in new}
                lines = pairwise([None, *old])
                writers.taken += [(b, a and a.id) for a, b in lines if b.id not in left]
            self.documents.append(new)
            self.writers.append(author)
            self.placed.append(writers.placed)
        self.versions = [render(document, *form) for document in self.documents]
        self.again = [[] for _ in self.versions]

    def fault(self, result):
        """Say what is wrong with this as the result of a revert that reports success."""
        if result is None:
            return "the file is gone"
        every = {line.id: line for document in self.documents for line in document}
        place, kept, owed, moved = self._follow()
        theirs = [line for line in self.documents[-1] if line.id in kept]
        for line in theirs:
            earlier = line
            while earlier := every.get(earlier.replaces):
                if earlier.id in owed and earlier.text != line.text:
                    return "the old line would land beside what another wrote in its stead"
                owed.discard(earlier.id)
        back = [every[each] for each in owed]
        lines = split(result)
        titles = {each[0] for each in places(lines) if each and each[0][0] == 1}
        title = (*titles,) if len(titles) == 1 else ()

        def counted(pairs):  # A text's only title is above all of it.
            untitled = ((at[1:] if at[:1] == title else at, text) for at, text in pairs)
            return Counter(each for each in untitled if each[1].strip())

        got = counted(zip(places(lines), lines, strict=True))
        place = {
            each: next((at for at in ats if counted([(at, every[each].text)]) <= got), ats[0])
            for each, ats in place.items()
        }
        wanted = counted((place[line.id], line.text) for line in theirs + back)
        # What another has written again in the same place need not come back a second time.
        spare = counted((place[line.id], line.text) for line in back) & counted(
            (place[line.id], line.text) for line in theirs if line.author != "first"
        )
        if extra := got - wanted:
            return f"it has {extra}"
        if missing := wanted - got - spare:
            return f"it lacks {missing}"
        for line in sorted(every.values(), reverse=True):  # What it replaced moves with a line.
            if line.id in moved["others"]:
                moved["others"].add(line.replaces)
        once = Counter(line.text for line in every.values())
        for document, movers in ((self.documents[0], "others"), (self.documents[-1], "bob")):
            orders = {}
            for line in document:
                if line.id not in moved[movers] and once[line.text] == 1 and line.text in lines:
                    within = place[line.id] if movers == "bob" else None
                    orders.setdefault(within, []).append(lines.index(line.text))
            if any(order != sorted(order) for order in orders.values()):
                return "its lines are out of order"
        return None

    def _follow(self):
        """Where each line belongs, which others wrote, which bob owes, and who moved which."""
        place, owed, was, moved = {}, set(), {}, {"bob": set(), "others": set()}
        kept = set()
        for document, writer, placed in zip(self.documents, self.writers, self.placed, strict=True):
            now = dict(zip((line.id for line in document), places(texts(document)), strict=True))
            moved["bob" if writer == "bob" else "others"] |= placed & (was.keys() | kept)
            for side in moved.values():
                side.update([line.id for line in document if line.replaces in side])
            if writer == "bob":
                owed |= (was.keys() - now.keys()) & kept
            else:
                kept |= now.keys() - was.keys()
                owed -= now.keys()
                for each, at in now.items():
                    if (
                        each not in was
                        or (each in placed and at != was[each])
                        or [was[each]] == place.get(each)
                    ):
                        place[each] = [at]
                    elif each in place and (each in placed or at != was[each]):
                        # Bob had displaced it, and she moved it there or changed a heading above.
                        place[each].append(at)
            was = now
        return place, kept, owed, moved
