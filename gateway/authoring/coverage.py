"""Which of a server's tools a pack guards, passes on and withholds, and what a probe tests."""

from typing import NamedTuple

from gateway.authoring.drafting.actions import actions_of
from gateway.authoring.drafting.naming import main_writes
from gateway.packs.pack import Pack
from gateway.policy.tools.toolbox import Toolbox
from gateway.wire.jsontext import Json


class Coverage(NamedTuple):
    """Each of the server's tools is in one of these lists."""

    tested: list[str]
    untested: list[str]  # guarded, but the probe does not call them
    unguarded: list[str]
    withheld: list[str]

    @classmethod
    def of(cls, pack: Pack, tools: dict[str, Json]) -> "Coverage":
        offered = Toolbox(tools, pack, None, explicit=True).offered
        called = {call.tool for call in pack.probe.calls()} if pack.probe else set()
        found = cls([], [], [], [])
        for name in tools:
            if name not in offered:
                found.withheld.append(name)
            elif all(rule.kind == "unguarded" for rule in offered[name].cases):
                found.unguarded.append(name)
            else:
                (found.tested if name in called else found.untested).append(name)
        return found

    def missing_main_write(self, tools: dict[str, Json]) -> str | None:
        """The tool that is named like the memory's main write, if no such tool is guarded."""
        named = [action.tool for action in main_writes(actions_of(tools))]
        return named[0] if named and not {*named} & {*self.tested, *self.untested} else None
