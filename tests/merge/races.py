"""Two writers edit one generated memory, and an oracle judges the merge by the lines' tags.

`python -m tests.merge.races` runs 10,000 such races through this gateway, the last release and
`git merge-file`. The oracle uses none of the gateway's code.
"""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from tests.merge.memories import LABELS, Writers, places, render, split, texts
from tests.support.release import LAST, checkout


class Race(NamedTuple):
    """Bob has turned `base` into `theirs`. Alice, who read `base`, means to leave `mine`."""

    documents: tuple  # those three, as tagged lines
    texts: tuple  # and as they are stored
    patch: tuple | None  # Alice's old and new text, unless she sends a whole one. No old: append.


def race(seed):
    rng = random.Random(seed)
    writers, form = Writers(rng), rng.choice(["whole"] * 6 + ["patch"] * 3 + ["append"])
    base = theirs = mine = writers.document()
    while texts(theirs) == texts(base):
        for _ in range(rng.choice([1, 1, 2, 3])):
            theirs = writers.edit(theirs, "bob")
    if form == "append":
        mine = base + rng.choice([[writers.fact("alice")]] * 3 + [writers.section("alice")])
    while texts(mine) == texts(base):
        for _ in range(rng.choice([1, 1, 2]) if form == "whole" else 1):
            mine = writers.edit(mine, "alice")
    if rng.random() < 0.1:
        theirs, mine = _rivals(writers, theirs, mine, form)
    end = rng.choice(["\n"] * 4 + ["\r\n"])
    closed, bom = rng.random() < 0.8, rng.random() < 0.05
    # A server's patch, or a model that writes the file out again, may turn CRLF into LF.
    ends = end, rng.choice([end, end, "\n"]), rng.choice([end, end, "\n"])
    documents = base, _as_moves(base, theirs), _as_moves(base, mine)
    stored = tuple(render(d, e, closed, bom) for d, e in zip(documents, ends, strict=True))
    patch = None
    if form == "append":
        patch = None, render(mine[len(base) :])
    elif form == "patch":
        patch = _patch(texts(base), texts(mine))
    return Race(documents, stored, patch)


def _rivals(writers, theirs, mine, form):
    """Both learn the same thing, or different values of it, and note that at the end."""
    label = writers.rng.choice(LABELS)
    bobs, alices = (f"- {label}: {writers.rng.randint(1, 3)}" for _ in range(2))
    if form == "patch":
        return theirs, mine
    return [*theirs, writers.line(bobs, "bob")], [*mine, writers.line(alices, "alice")]


def _as_moves(base, side):
    """To remove a line and write it again, in one write, is to move it."""
    ids, kept = {line.id for line in base}, {line.id for line in side}
    removed = {line.text: line for line in base if line.id not in kept and line.kind == "text"}
    return [line if line.id in ids else removed.pop(line.text, line) for line in side]


def _patch(old, new):
    """The lines that differ, with as many of their neighbours as make them unique."""
    start = end = 0
    while start < min(len(old), len(new)) and old[start] == new[start]:
        start += 1
    while end < min(len(old), len(new)) - start and old[-1 - end] == new[-1 - end]:
        end += 1
    while True:
        pieces = [side[start : len(side) - end] for side in (old, new)]
        before, after = ("\n".join(piece) for piece in pieces)
        if all(pieces) and before.strip() and "\n".join(old).count(before) == 1:
            return before, after
        if not (start or end):
            return None
        start, end = (start - 1, end) if start else (start, end - 1)


def patched(text, patch):
    """What a server makes of a patch or an append."""
    old, new = patch
    if old is None:
        return text + "\n" * (text.removeprefix("\ufeff")[-1:] not in "\n") + new
    return text.replace("\r\n", "\n").replace(old, new, 1)


def wrong(case, merged):
    """Say what is wrong with this merged text, or None."""
    base, *sides = case.documents
    got, old = split(merged), {line.id for line in base}
    gone = [old - {line.id for line in side} for side in sides]
    replaced = {line.replaces for side in sides for line in side if line.id not in old}
    if gone[0] & gone[1] & replaced:
        return "one changed a line that the other changed or removed"
    alive = {line.id: line for side in sides for line in side if line.id not in gone[0] | gone[1]}
    if Counter(filter(None, got)) != Counter(line.text for line in alive.values() if line.text):
        return "lines are lost or repeated"

    first, *later = (_place_of(document) for document in case.documents)
    found = Counter(zip(places(got), got, strict=True))
    for line in alive.values():
        chosen = {side[line.id] for side in later if line.id in side} - {first.get(line.id)}
        if line.text and len(chosen) < 2:
            found[key := (chosen.pop() if chosen else first[line.id], line.text)] -= 1
            if found[key] < 0:
                return "a line is not where its author put it"

    bobs, alices = (_values(side, old - gone[0] - gone[1]) for side in sides)
    if any(bobs[spot] != alices[spot] for spot in bobs.keys() & alices.keys()):
        return "one label has two values"
    return _wrong_order(case.documents, got) or _wrong_ends(case, merged)


def _place_of(document):
    return {line.id: at for line, at in zip(document, places(texts(document)), strict=True)}


def _values(document, standing):
    """The values that a writer gave, by the line that they follow, their place and their label."""
    values, above = {}, None
    for line, place in zip(document, places(texts(document)), strict=True):
        if line.id in standing:
            above = line.id
        elif line.author != "first":
            words = re.findall(r"\w+", line.text)
            if len(words) == 2 and words[0] in (*LABELS, "status"):
                values.setdefault((above, place, words[0]), set()).add(words[1])
    return values


def _wrong_order(documents, got):
    base, *sides = ([line.id for line in document] for document in documents)
    once = {text for text, count in Counter(got).items() if count == 1}
    for document, other in zip(documents[1:], reversed(sides), strict=True):
        if [n for n in base if n in other] == [n for n in other if n in base]:  # It moved nothing.
            own = [line.text for line in document if line.id in other or line.id not in base]
            at = [got.index(text) for text in own if text and text in once]
            if any(one > two for one, two in pairwise(at)):
                return "lines are out of order"
    return None


def _wrong_ends(case, merged):
    if not case.patch and 0 < merged.count("\r\n") < merged.count("\n"):
        return "line ends are mixed"
    return "a BOM is within the text" if "\ufeff" in merged[1:] else None


# Both versions of the gateway run this. Each call gives a merged text, true for a patch that may
# be sent, or null for a conflict.
_PROGRAM = """
import json, sys
from gateway.{three_way} import Collision, merge_text, only_added
from gateway.{patch} import Part

def merged(base, theirs, mine, patch):
    try:
        if not patch:
            return merge_text(base, theirs, mine)
        if patch[0] is not None:
            Part(None, patch[:1], patch[1:]).check(base, theirs)
        elif only_added(base, theirs, ()):
            Part(None, [], patch[1:], {at_end}).check(base, theirs)
        else:
            return None
        return True
    except Collision:
        return None

json.dump([merged(*each) for each in json.load(sys.stdin)], sys.stdout)
"""


def _by_program(cases, directory, **names):
    given = json.dumps([[*case.texts, case.patch] for case in cases]).encode()
    command = [sys.executable, "-c", _PROGRAM.format(**names)]
    answers = json.loads(subprocess.check_output(command, input=given, cwd=directory))
    return [
        patched(case.texts[1], case.patch) if answer is True else answer
        for case, answer in zip(cases, answers, strict=True)
    ]


def by_this_gateway(cases):
    root = Path(__file__).parents[2]
    return _by_program(cases, root, three_way="merge.three_way", patch="merge.patch", at_end="True")


def by_the_release(cases):
    names = {"three_way": "policy.merge", "patch": "policy.parts", "at_end": ""}
    return _by_program(cases, checkout(LAST), **names)


def by_git(cases):
    results = []
    with tempfile.TemporaryDirectory() as folder:
        for case in cases:
            for name, text in zip(("base", "theirs", "mine"), case.texts, strict=True):
                Path(folder, name).write_bytes(text.encode())
            command = ["git", "merge-file", "-p", "theirs", "base", "mine"]
            done = subprocess.run(command, cwd=folder, capture_output=True)
            assert done.returncode < 128, done.stderr
            results.append(None if done.returncode else done.stdout.decode())
    return results


def judged(cases, results):
    """The numbers of the cases that merged rightly; and what is wrong with the other merges."""
    faults = {n: wrong(cases[n], text) for n, text in enumerate(results) if text is not None}
    return {n for n in faults if not faults[n]}, {n: faults[n] for n in faults if faults[n]}


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args(arguments)
    cases = [race(options.first_seed + n) for n in range(options.count)]
    ways = {"this gateway": by_this_gateway, LAST: by_the_release, "`git merge-file`": by_git}
    verdicts = {name: judged(cases, way(cases)) for name, way in ways.items()}
    released = verdicts[LAST][0]
    print(f"| | right | wrong | conflict | right, of those that {LAST} merges rightly |")
    for name, (right, faults) in verdicts.items():
        refused, kept = len(cases) - len(right) - len(faults), len(right & released) / len(released)
        print(f"| {name} | {len(right):,} | {len(faults):,} | {refused:,} | {kept:.1%} |")
    right, faults = verdicts["this gateway"]
    for n, fault in faults.items():
        print(f"seed {options.first_seed + n}: {fault}")
    return 1 if faults or len(right & released) < 0.97 * len(released) else 0


if __name__ == "__main__":
    sys.exit(main())
