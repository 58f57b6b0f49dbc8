"""Which of a server's tools can be used, and why not the others."""

from gateway.packs.pack import Pack
from gateway.policy.tools.tool import Tool, composed_definition
from gateway.wire.digest import digest
from gateway.wire.jsontext import Json, without


def pinned_part(definition: Json) -> Json:
    """All of a definition that a model or the gateway acts on."""
    return without(definition, "_meta", "icons")


def is_pinned(name: str, definition: Json, pins: dict[str, Json]) -> bool:
    """By digest, since to Python `1` equals `true`."""
    return name in pins and digest(pins[name], 32) == digest(pinned_part(definition), 32)


class Toolbox:
    def __init__(
        self,
        definitions: dict[str, Json],
        pack: Pack | None,
        pins: dict[str, Json] | None,
        *,
        explicit: bool,
        composes: bool = False,
        notices: bool = False,
    ) -> None:
        self.definitions = definitions
        self.sound: dict[str, Tool] = {}  # The gateway's own lookups may use any of these.
        self.offered: dict[str, Tool] = {}
        self.withheld: dict[str, str] = {}
        needed = {tool for each in pack.lookups() for tool in each.tools()} if pack else set()
        for name, definition in definitions.items():
            cases = pack.tools.get(name, []) if pack else []
            if cases and cases[0].composed:  # The pack does not describe the server's own tool.
                continue
            if pack and not cases and name not in needed:
                continue
            try:
                if pins is not None and not is_pinned(name, definition, pins):
                    raise ValueError(
                        "its definition is not the pinned one; an operator can review it with "
                        "`coherence-gateway pin`"
                    )
                self.sound[name] = Tool(definition, cases, explicit=explicit, notices=notices)
            except ValueError as error:
                self.withheld[name] = str(error)
            else:
                if cases or not pack:
                    self.offered[name] = self.sound[name]
        for name, cases in pack.tools.items() if pack and composes else ():
            composed = cases[0].composed if cases else None
            if composed and all(step.tool in self.offered for step in composed.calls):
                definition = composed_definition(name, composed)
                self.offered[name] = Tool(definition, cases, explicit=explicit)
