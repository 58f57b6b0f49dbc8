"""The files that `init` writes for one server."""

import json
import os
import re
import sys
import tempfile
import textwrap
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from gateway.authoring import fit
from gateway.authoring.containment import is_contained
from gateway.config.document import ConfigError, Sources
from gateway.config.load import Config, load
from gateway.config.packs import load_pack, shipped
from gateway.failure import Failure
from gateway.packs.pack import Pack
from gateway.policy.content import KEY_RULES
from gateway.wire.jsontext import Json

STORE = "memory"
DRAFT = f"./{STORE}.pack.yaml"
_TOOL = re.compile(r"^  ([\w-]+):", re.MULTILINE)

# A token's line is indented as `token new` prints it.
_CONFIG = """\
# Written by `coherence-gateway init`. Test a change with `coherence-gateway check --connect`.
{listen}
admin: {{listen: {admin}}}

auth:
  tokens:  # Give each agent its own, with `coherence-gateway token new NAME --write`.
  {token}

stores:
  {store}:
{settings}
    mode: enforce  # `observe` counts conflicts without refusing any write
    access:
      - {{who: ["*"], may: [read, add, correct{unguarded}]}}
"""
_PAST = """\
history:  # The ledger keeps what each item held, for `show` and `revert`.
  keep: 30d
{scan}merge: true  # A stale write goes through if it touches nothing that others changed.
refuse_content: [{rules}]  # No write may add a secret key.
"""
_SCAN = "  scan: 5m  # It also keeps what changes around the gateway.\n"
_CONTAINED = """\
# The command seems to keep its data itself, so a write cannot outlive its processes, and a crash
# holds other writers up only briefly. Set this to false if it hands writes to anything else, such
# as a database server, a container or another machine: an update could then be lost.
contained: true
"""
_NOT_CONTAINED = """\
# The command may hand a write to something that outlives it, so after a crash other writers wait
# for timeouts.write + timeouts.settle. Set this to true only if it reaches nothing else.
contained: false
"""


@dataclass
class FirstConfig:
    path: Path
    listen: str
    admin: str
    token_line: str
    backend: Json  # `command` and `env`, or `url` and `headers`
    policy: str = "none"
    variables: dict[str, str] = field(default_factory=dict)
    scans: bool = False
    passes_tools_on: bool = False

    @property
    def draft_path(self) -> Path:
        return self.path.parent / DRAFT

    def checked(self) -> Config:
        """Loaded from beside `path`, where its relative paths hold. No file is left behind."""
        folder = self.path.parent
        try:
            with tempfile.NamedTemporaryFile("w", dir=folder, prefix=".init-") as file:
                print(self._text(), file=file, flush=True)
                return load(Path(file.name))
        except OSError as error:
            raise Failure(f"cannot write in {folder.absolute()}: {error.strerror}") from None
        except ConfigError as error:
            raise Failure(re.sub(rf"{re.escape(file.name)}:\d+: ", "", str(error))) from None

    def use_shipped(self, name: str, pack: Pack, variables: dict[str, str]) -> None:
        self.policy, self.variables = name, self._only_directory(pack) | variables
        self.scans = bool(pack.scan)
        self.passes_tools_on = any(rule.kind == "unguarded" for rule in pack.rules())
        for variable, about in pack.variables().items():
            if variable not in self.variables:
                raise Failure(f"the pack {name} needs {about}; add --var {variable}=VALUE")

    def use_draft(self, text: str, *, scans: bool) -> None:
        self.policy, self.scans, self.passes_tools_on = DRAFT, scans, True
        _create(self.draft_path, text)

    def write(self) -> None:
        self.checked()
        _create(self.path, self._text(), private=bool({"env", "headers"} & self.backend.keys()))

    def _text(self) -> str:
        store = self.backend | {"policy": self.policy}
        settings = _yaml(store | ({"vars": self.variables} if self.variables else {}))
        if command := self.backend.get("command"):
            program = str(self.path.parent / command[0]) if "/" in command[0] else command[0]
            contained = is_contained([program, *command[1:]], self.backend.get("env"))
            settings += _CONTAINED if contained else _NOT_CONTAINED
        if self.policy != "none":
            settings += _PAST.format(scan=_SCAN * self.scans, rules=", ".join(KEY_RULES))
        return _CONFIG.format(
            listen=_yaml({"listen": self.listen})[:-1],
            admin=json.dumps(self.admin),
            unguarded=", unguarded" * self.passes_tools_on,
            token=self.token_line,
            store=STORE,
            settings=textwrap.indent(settings, "    ")[:-1],
        )

    def _only_directory(self, pack: Pack) -> dict[str, str]:
        """A pack's `root` is the directory that the server was given, if it was given just one."""
        places = (self.path.parent / each for each in self.backend.get("command", ())[1:] if each)
        directories = list(filter(os.path.isdir, places))
        if "root" in pack.variables() and len(directories) == 1:
            return {"root": os.path.abspath(directories[0])}
        return {}


def recognise(tools: dict[str, Json], server: Json) -> tuple[str, Pack] | None:
    """Only a pack that fits in every tool and argument: a near miss may mean other things."""
    # Compiling every pack would take a second, and one that names none of the tools cannot fit.
    packs = {
        name: load_pack(path, Sources())[0]
        for name, path in shipped().items()
        if not tools.keys().isdisjoint(_TOOL.findall(path.read_text("utf-8")))
    }
    for name, pack in packs.items():
        if why := fit.unfit_release(pack, tools, server):
            raise Failure(f"the pack {name} is for this server, but {why}")
    fitting = [(name, pack) for name, pack in packs.items() if not any(fit.misfits(pack, tools))]
    return max(fitting, key=lambda each: len(each[1].tools), default=None)


def require_new(path: Path) -> None:
    if os.path.lexists(path):
        raise Failure(f"{path} exists, and init overwrites nothing; move it, or use -c elsewhere")


def _yaml(value: Json) -> str:
    return yaml.safe_dump(value, sort_keys=False, default_flow_style=False, width=sys.maxsize)


def _create(path: Path, text: str, *, private: bool = False) -> None:
    require_new(path)
    try:
        created = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if private else 0o666)
        with open(created, "w", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise Failure(f"cannot write {path}: {error.strerror}") from None
