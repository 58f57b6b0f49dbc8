"""The benchmark. Figures are medians over the rounds. It needs Linux, and an idle machine."""

import argparse
import tempfile
import time
from pathlib import Path

from tests.bench import (
    alone,
    batches,
    bystanders,
    consoles,
    cost,
    on_redis,
    reads,
    relay,
    scans,
    throughput,
    writers,
)
from tests.bench.load import publish
from tests.bench.rig import Rig
from tests.support.processes import ROOT, Processes

# A part is a function of the rig and the options, which prints its tables.
USUAL = (
    *(throughput.memory, throughput.real, throughput.release, alone.alone, batches.batches),
    *(cost.hop, cost.proxies, cost.scale),
    *(writers.merging, writers.contention),
    *(bystanders.large, bystanders.large_merge),
    *(on_redis.replicas, on_redis.min_replicas),
    relay.relay,
    scans.whole,
    reads.reads,
)
LONG = (scans.whole_tenfold, consoles.consoles, reads.million_reads)
PARTS = {part.__name__: part for part in (*USUAL, *LONG)}

parser = argparse.ArgumentParser(
    prog="python -m tests.bench",
    description=__doc__,
    epilog="\n".join(f"{name:14}{part.__doc__.splitlines()[0]}" for name, part in PARTS.items()),
    formatter_class=argparse.RawDescriptionHelpFormatter,
)
skipped = ", ".join(part.__name__ for part in LONG)
parser.add_argument("parts", nargs="*", help=f"any of those below; default: all but {skipped}")
parser.add_argument("--rounds", type=int, default=5)
parser.add_argument("--seconds", type=int, default=1, help="of each case in each round")
parser.add_argument("--calls", type=int, default=1_000_000, help="for the long parts")
parser.add_argument("--publish", action="store_true", help="put the tables in docs/")
options = parser.parse_args()
if unknown := set(options.parts) - set(PARTS):
    parser.error(f"no such part: {', '.join(unknown)}")

for part in [PARTS[name] for name in options.parts] or USUAL:
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as directory, Processes() as processes:
        part(Rig(processes, Path(directory)), options)
    print(f"\n`{part.__name__}` took {time.monotonic() - started:.0f} s.", flush=True)
    if options.publish:
        publish(ROOT.glob("docs/*.md"))
