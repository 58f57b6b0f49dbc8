"""What git runs when both sides have changed an item's file, so that it merges as a write would.

Git alone takes two additions to the end of one list for a conflict.
"""

import subprocess
import sys
from pathlib import Path

from gateway.failure import Failure
from gateway.merge.three_way import Collision
from gateway.operations.export import files, manifest
from gateway.operations.export.manifest import Line
from gateway.operations.export.merge import merge_content


def merge(base: Path, ours: Path, theirs: Path, file: str) -> int:
    """Leaves the result in `ours`, and returns 0 unless that holds a conflict."""
    try:
        heading, lines = manifest.read(Path())
        line = next((each for each in lines if each.file == file), None)
        exact = Line(key="", file=file, structured=bool(line and line.structured), crlf=True)
        raws = [each.read_bytes() for each in (base, ours, theirs)]
        if line and raws[0] and not line.bom:
            was, one, other = (files.decoded(raw, exact) for raw in raws)
            merged = merge_content(was, one, other, heading.sets)
            ours.write_bytes(files.encoded(merged))
            return 0
    except Collision:  # Git may find no fault with what it makes of it, but a person must look.
        _by_git(base, ours, theirs)
        return 1
    except (Failure, ValueError):
        pass
    return _by_git(base, ours, theirs)


def _by_git(base: Path, ours: Path, theirs: Path) -> int:
    labels = ("-L", "ours", "-L", "base", "-L", "theirs")
    return int(subprocess.run(["git", "merge-file", *labels, ours, base, theirs]).returncode != 0)


if __name__ == "__main__":
    sys.exit(merge(Path(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3]), sys.argv[4]))
