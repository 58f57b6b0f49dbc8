"""What to know before one call goes straight to a store's server, round the gateway."""

from contextlib import suppress

from gateway.authoring.drafting.actions import actions_of
from gateway.cel.expression import ExpressionError, Scope
from gateway.packs.pack import Pack, case_for
from gateway.wire.jsontext import Json


def only_reads(definition: Json, arguments: Json, pack: Pack | None, variables: Json) -> bool:
    """By the pack's rule. For a tool that it does not name, by the tool's own name and hint."""
    if pack and (cases := pack.tools.get(definition["name"])):
        scope = Scope(args=arguments, vars=variables)
        with suppress(ExpressionError):
            rule = case_for(cases, scope)
            return bool(rule and rule.kind == "read")
        return False
    chosen = [
        action
        for action in actions_of({definition["name"]: definition})
        if all(arguments.get(name) == choice for (name,), choice in action.selector.items())
    ]
    return bool(chosen) and all(action.reads for action in chosen)
