"""Why a draft has no rule for some tools, and the one line that would give each a rule."""

from gateway.authoring.drafting.actions import Action, stem
from gateway.authoring.drafting.arguments import name_of
from gateway.authoring.drafting.page import Part, one_line
from gateway.authoring.drafting.trial import Found


def ways_back(found: Found, guesses: dict[Action, list[Part]]) -> dict[str, list[str]]:
    """The lines, by the reason. A tool with several actions gets one line."""
    lines: dict[str, list[str]] = {}
    for action in {each.tool: each for each in guesses}.values():
        line = _way_back(found, action, guesses[action])
        lines.setdefault(_why_lost(found, action), []).append(line)
    return lines


def _why_lost(found: Found, action: Action) -> str:
    if action.seems_to_read():
        return "They seem to read, but the trial could not see that they only do"
    if action.verb is None:
        return "Their names do not say whether they read or write"
    if found.item.naming.may_change(action, found.reader.action):
        return "The trial could not tell what they do to an item"
    return "They could reach other things than the scratch item, so they were not called"


def _way_back(found: Found, action: Action, guessed: list[Part]) -> str:
    """A guess for a write to some other thing would look up the wrong item. `bulk` is safe."""
    naming, reader = found.item.naming, found.reader.action
    keys = {stem(name_of(each.key or ())) for each in (naming.creator, reader)}
    own = naming.may_change(action, reader) and stem(name_of(action.key or ())) in keys
    rule = guessed[0].value if (own or action.seems_to_read()) and len(guessed) == 1 else None
    return one_line(action.tool, rule or {"kind": "bulk"})
