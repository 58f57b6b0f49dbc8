"""Puts load on a server with wrk, and measures what that cost the server."""

import json
import os
import re
import signal
import subprocess
import time
import uuid
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from tests.support.gateways import token

SCRIPT = Path(__file__).with_name("calls.lua")
TABLES = {}  # by title, those printed so far


@dataclass
class Target:
    url: str
    pid: int

    def cpu_seconds(self):
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def resident_mib(self):
        pages = int(Path(f"/proc/{self.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") / 2**20


@dataclass
class Case:
    """A call counts only if its reply has the text `success`, and any other reply stops the run."""

    label: str
    target: Target
    tool: str
    arguments: dict
    success: str
    connections: int = 16
    threads: int = 1
    first: int = 0  # the number of the first thread
    reads: tuple = (0, "", {})  # how many precede each call, their tool and their arguments
    rounds: list = field(default_factory=list)

    def start(self, seconds):
        self._cpu = self.target.cpu_seconds()
        shape = (f"-t{self.threads}", f"-c{self.connections}", f"-d{seconds}s", "--timeout", "60s")
        call = (token("alice"), self.tool, json.dumps(self.arguments), self.success)
        count, tool, arguments = self.reads
        more = (uuid.uuid4().hex[:8], str(self.first), str(count), tool, json.dumps(arguments))
        command = ["wrk", *shape, "-s", SCRIPT, self.target.url, "--", *call, *more]
        self._wrk = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)

    def stop(self):
        self._wrk.send_signal(signal.SIGINT)

    def finish(self):
        found = json.loads(self._wrk.communicate()[0].splitlines()[-1])
        if found["failed"] or not found["calls"]:
            raise SystemExit(
                f"{self.label}: {found['failed']} calls failed, {found['calls']} did not"
            )
        found["cpu"] = (self.target.cpu_seconds() - self._cpu) / found["calls"] * 1e6
        found["rate"] = found["calls"] / found["seconds"]
        found["resident"] = self.target.resident_mib()
        self.rounds.append(found)
        return found

    def run(self, seconds):
        """So many agents wait so long that a short round would be mostly its start and its end."""
        crowded = self.threads >= 64
        self.start(max(seconds, 3) if crowded else seconds)
        found = self.finish()
        time.sleep(0.5 if crowded else 0.1)  # for the writes whose callers hung up at the end
        return found

    def __getitem__(self, figure):
        return median(each[figure] for each in self.rounds)

    def times(self, other, figure="cpu"):
        """The median of each round's own ratio, which a change of the machine's speed spares."""
        rounds = zip(self.rounds, other.rounds, strict=True)
        return f"{median(mine[figure] / theirs[figure] for mine, theirs in rounds):.2f}"


def alternate(cases, options, times=1):
    """Each case in turn, so that a slow minute of the machine falls on all alike."""
    for case in cases:
        case.run(1)
        case.rounds.clear()
    for _ in range(options.rounds * times):
        for case in cases:
            case.run(options.seconds)


def table(title, header, rows):
    lines = [header, ["---"] * len(header), *rows]
    TABLES[title] = "".join("| " + " | ".join(map(str, line)) + " |\n" for line in lines)
    print(f"\n## {title}\n\n{TABLES[title]}", end="", flush=True)


def publish(pages):
    """Each table replaces the one under the comment that has its title, if a page has that."""
    for page in pages:
        text = old = page.read_text()
        for title, lines in TABLES.items():
            before, comment, after = text.partition(f"<!-- {title} -->\n")
            if comment:
                text = f"{before}{comment}\n{lines}" + re.sub(r"\A\n(\|.*\n)+", "", after)
        if text != old:
            page.write_text(text)
