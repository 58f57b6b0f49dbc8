"""Markdown like that in agents' memory files, and the edits that agents make to it.

A document is a list of tagged lines. Nothing here imports the gateway, so an oracle may use it.
"""

import re
from itertools import count
from typing import NamedTuple

TITLES = [
    "Always",
    "Never",
    "Deploys",
    "People",
    "Tasks",
    "Database",
    "Decisions",
    "Style",
    "Later",
    "Hosts",
    "Notes",
    "Done",
]
LABELS = [
    "port",
    "owner",
    "host",
    "day",
    "region",
    "timeout",
    "version",
    "branch",
    "editor",
    "budget",
    "queue",
    "shell",
]
VERBS = [
    "run",
    "check",
    "avoid",
    "prefer",
    "review",
    "restart",
    "document",
    "rotate",
    "pin",
    "measure",
]
THINGS = [
    "tests",
    "backups",
    "migrations",
    "linters",
    "dashboards",
    "certificates",
    "releases",
    "alerts",
    "caches",
]
REPEATED = ["- status: open", "- status: done", "- see the runbook", "- ask first"]


class Line(NamedTuple):
    id: int  # It stays when the line moves. A changed line has a new one.
    text: str
    author: str
    kind: str = "text"  # or heading, row, code; or frame, which is never edited by itself
    glued: bool = False  # No edit puts a line directly above this one.
    replaces: int | None = None


def places(texts):
    """The headings above each of these lines, as (level, title). A heading is in its own place."""
    found, place, fence = [], (), None
    front = texts.index("---", 1) + 1 if texts[:1] == ["---"] and "---" in texts[1:] else 0
    paragraph = None  # where the plain lines above began; -1 within a list
    for n, text in enumerate(texts[front:]):
        heading, start = None, n
        if fence:
            fence = None if text == fence else fence
        elif text.startswith(("```", "~~~")):
            fence, paragraph = text[:3], None
        elif marked := re.fullmatch(r"(#{1,6}) (.*)", text):
            heading = len(marked[1]), marked[2]
        elif re.fullmatch(r"=+|--+", text) and paragraph not in (None, -1):
            start = paragraph
            heading = 1 + (text[0] == "-"), " ".join(texts[front + start : front + n])
        elif not text or re.fullmatch("---+", text):
            paragraph = None
        elif text.lstrip().startswith("- "):
            paragraph = -1
        elif paragraph is None:
            paragraph = n
        if heading:
            place, paragraph = (*(h for h in place if h[0] < heading[0]), heading), None
        found[start:] = [place] * (n + 1 - start)
    return [((0, "---"),)] * front + found


def texts(document):
    return [line.text for line in document]


def render(document, end="\n", closed=True, bom=False):
    text = end.join(texts(document)) + (end if closed and document else "")
    return "\ufeff" * bom + text


def split(text):
    """The lines of a text, without their ends or a BOM."""
    return text.removeprefix("\ufeff").splitlines()


class Writers:
    """Makes documents and edits. Each edit returns a new list, and tags what it writes."""

    def __init__(self, rng):
        self.rng, self._ids = rng, count()
        self.spaced = rng.random() < 0.6  # whether a blank line stands above each heading

    def line(self, text, author, kind="text", glued=False):
        return Line(next(self._ids), text, author, kind, glued)

    def document(self, author="first"):
        rng, lines = self.rng, []
        if rng.random() < 0.15:
            lines += [self.line("---", author, "frame", True)]
            lines += [self.line(f"name: {rng.choice(THINGS)}", author, "code", True)]
            lines += [self.line("---", author, "frame", True)]
        if rng.random() < 0.5:
            lines += [self.line("# Memory", author, "heading")]
        if rng.random() < 0.3:
            lines += [self.fact(author) for _ in range(rng.randint(1, 8))]
        for _ in range(rng.choice([0, 1, 2, 3, 3, 4, 6])):
            lines += self.section(author)
        return lines or [self.fact(author)]

    def fact(self, author):
        rng, roll = self.rng, self.rng.random()
        sentence = f"{rng.choice(VERBS)} the {rng.choice(THINGS)} of team {rng.randint(1, 999)}"
        if roll < 0.12:
            return self.line(rng.choice(REPEATED), author)
        if roll < 0.4:
            form = rng.choice(["- {}: {}", "- {}: {}", "{}: {}", "- **{}**: {}", "{} = {}"])
            return self.line(form.format(rng.choice(LABELS), rng.randint(1, 9999)), author)
        form = rng.choice(["- {}"] * 6 + ["We {}.", "- [ ] {}"])
        return self.line(form.format(sentence), author)

    def heading(self, author):
        rng = self.rng
        title = rng.choice(TITLES) + rng.choice(["", f" {rng.randint(1, 99)}"])
        if rng.random() < 0.2:
            return [
                self.line("", author, "frame"),
                self.line(title, author, "heading", True),
                self.line(rng.choice("--=") * len(title), author, "frame", True),
            ]
        above = [self.line("", author, "frame")] if self.spaced else []
        marked = f"{rng.choice(['##', '##', '##', '###'])} {title}"
        return [*above, self.line(marked, author, "heading", self.spaced)]

    def section(self, author):
        lines = self.heading(author) + [self.fact(author) for _ in range(self.rng.randint(1, 6))]
        return lines + (self.block(author) if self.rng.random() < 0.3 else [])

    def block(self, author):
        """A fence or a table."""
        rng = self.rng
        if rng.random() < 0.5:
            mark = rng.choice(["```", "~~~"])
            code = [f"# {rng.choice(VERBS)} first", f"make {rng.choice(THINGS)}"]
            return [
                self.line(mark + "sh", author, "frame"),
                *(self.line(each, author, "code", True) for each in code),
                self.line(mark, author, "frame", True),
            ]
        top = ["", "| name | value |", "|---|---|"]
        lines = [self.line(each, author, "frame", bool(each)) for each in top]
        return lines + [self._row(author) for _ in range(rng.randint(1, 3))]

    def _row(self, author):
        text = f"| {self.rng.choice(LABELS)} | {self.rng.randint(1, 9999)} |"
        return self.line(text, author, "row", True)

    def edit(self, document, author):
        """One edit, of any kind."""
        weights = {
            self.append: 5,
            self.add: 6,
            self.change: 7,
            self.delete: 3,
            self.move: 2,
            self.add_section: 4,
            self.add_heading: 1,
            self.add_block: 1,
            self.add_row: 1,
            self.repeat: 1,
            self.rename: 1,
            self.delete_section: 1,
            self.move_section: 1,
        }
        while True:
            [edit] = self.rng.choices([*weights], [*weights.values()])
            if texts(edited := edit(document, author)) != texts(document):
                return edited

    def append(self, document, author):
        return [*document, self.fact(author)]

    def add(self, document, author):
        spots = self._section_ends(document) if self.rng.random() < 0.6 else None
        return self._insert(document, [self.fact(author)], spots)

    def add_section(self, document, author):
        spots = [len(document)] if self.rng.random() < 0.6 else self._section_ends(document)
        return self._insert(document, self.section(author), spots)

    def add_heading(self, document, author):
        return self._insert(document, self.heading(author))

    def add_block(self, document, author):
        return self._insert(document, self.block(author), self._section_ends(document))

    def add_row(self, document, author):
        spots = [n + 1 for n, line in enumerate(document) if line.kind == "row"]
        return self._insert(document, [self._row(author)], spots) if spots else document

    def repeat(self, document, author):
        """Write again, somewhere, what a line says already."""
        if (n := self._pick(document, "text")) is None:
            return document
        return self._insert(document, [self.line(document[n].text, author)])

    def change(self, document, author, n=None):
        n = self._pick(document, "text", "row", "code") if n is None else n
        if n is None:
            return document
        old, number = document[n].text, str(self.rng.randint(1, 9999))
        if old in REPEATED[:2]:
            return self.rewrite(document, author, n, REPEATED[1 - REPEATED.index(old)])
        new, found = re.subn(r"\d+", number, old, count=1)
        return self.rewrite(document, author, n, new if found else f"{old} {number}")

    def rewrite(self, document, author, n, text):
        """Put this text in the stead of line `n`, as one does who repairs it."""
        old = document[n]
        new = old._replace(id=next(self._ids), text=text, author=author, replaces=old.id)
        return [*document[:n], new, *document[n + 1 :]]

    def rename(self, document, author):
        n = self._pick(document, "heading")
        return document if n is None else self.change(document, author, n)

    def delete(self, document, author):
        n = self._pick(document, "text", "row")
        return document if n is None else document[:n] + document[n + 1 :]

    def move(self, document, author):
        if (n := self._pick(document, "text")) is None:
            return document
        return self._insert(document[:n] + document[n + 1 :], [document[n]])

    def delete_section(self, document, author):
        return self._cut_section(document)[0]

    def move_section(self, document, author):
        rest, section = self._cut_section(document)
        return self._insert(rest, section, self._section_ends(rest))

    def _cut_section(self, document):
        ends = self._section_ends(document)
        if len(ends) < 2:
            return document, []
        n = self.rng.randrange(len(ends) - 1)
        return document[: ends[n]] + document[ends[n + 1] :], document[ends[n] : ends[n + 1]]

    def _section_ends(self, document):
        starts = [n - line.glued for n, line in enumerate(document) if line.kind == "heading"]
        return [*starts, len(document)]

    def _pick(self, document, *kinds):
        found = [n for n, line in enumerate(document) if line.kind in kinds]
        return self.rng.choice(found) if found else None

    def _insert(self, document, lines, spots=None):
        free = [n for n, line in enumerate(document) if not line.glued]
        at = self.rng.choice(spots or [*free, len(document)])
        return [*document[:at], *lines, *document[at:]]
