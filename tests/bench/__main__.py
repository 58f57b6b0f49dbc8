"""The benchmark. Figures are medians over the rounds. It needs Linux, and an idle machine."""

import argparse
import tempfile
from pathlib import Path

from tests.bench.parts import PARTS
from tests.bench.rig import Rig
from tests.support.processes import Processes

parser = argparse.ArgumentParser(prog="python -m tests.bench", description=__doc__)
parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; default: all but million")
parser.add_argument("--rounds", type=int, default=5)
parser.add_argument("--seconds", type=int, default=2, help="of each case in each round")
parser.add_argument("--calls", type=int, default=1_000_000, help="for the part `million`")
options = parser.parse_args()
if unknown := set(options.parts) - set(PARTS):
    parser.error(f"no such part: {', '.join(unknown)}")

for name in options.parts or list(PARTS)[:-1]:
    with tempfile.TemporaryDirectory() as directory, Processes() as processes:
        PARTS[name](Rig(processes, Path(directory)), options)
