"""Counts the lines that each content rule refuses in files that hold no live secret.

python -m tests.policy.false_alarms [--rules gitleaks.toml] [DIRECTORY ...]

By default it reads the packages that the project installs from npm and PyPI.
"""

import argparse
import sysconfig
import time
from collections import Counter
from pathlib import Path

from pydantic import TypeAdapter

from gateway.config.document import Sources
from gateway.config.rule_files import ContentEntry
from gateway.policy.content import BUILT_IN
from tests.support.processes import NPM_BIN

KINDS = {"prose": ("*.md", "*.rst", "METADATA"), "code": ("*.py", "*.ts")}
MOST_BYTES = 30_000_000  # of each kind


def corpus(directories, patterns):
    """Each distinct file once."""
    texts, room = {}, MOST_BYTES
    for directory in directories:
        for path in sorted(path for each in patterns for path in directory.rglob(each)):
            if path.is_file():
                text = path.read_bytes()
                if text not in texts and len(text) <= room:
                    texts[text], room = path, room - len(text)
    return texts


def main(arguments=None):
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("directories", nargs="*", type=Path)
    parser.add_argument("--rules", help="a rule file in the format of gitleaks")
    parser.add_argument("--show", action="store_true", help="name the file of each match")
    options = parser.parse_args(arguments)
    directories = options.directories or [NPM_BIN.parent, Path(sysconfig.get_path("purelib"))]
    entries = [*BUILT_IN, *([{"file": options.rules}] if options.rules else [])]
    context = {"base": Path.cwd(), "sources": Sources()}
    rules = TypeAdapter(list[ContentEntry]).validate_python(entries, context=context)
    for kind, patterns in KINDS.items():
        texts = corpus(directories, patterns)
        megabytes = sum(map(len, texts)) / 1e6
        print(f"{kind}: {megabytes:.1f} MB in {len(texts)} files")
        for rule in rules:
            started = time.process_time()
            found = Counter((path, m.rule) for t, path in texts.items() for m in rule.matches([t]))
            cost = 1000 * (time.process_time() - started) / max(megabytes, 0.001)
            print(f"  {rule.name}: {found.total()} lines, {cost:.0f} ms of CPU for each MB")
            for (path, name), count in found.items() if options.show else ():
                print(f"    {count} {name} {path}")


if __name__ == "__main__":
    main()
