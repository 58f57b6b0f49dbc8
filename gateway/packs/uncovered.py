"""What a caller is told when no case of a tool's rule covers its call."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain, combinations, islice

from gateway.cel.expression import ExpressionError, Scope
from gateway.packs.pack import Rule, case_for
from gateway.wire import jsontext
from gateway.wire.jsontext import Json, without

_MOST_ARGUMENTS = 16  # Each costs a few passes over the call.
# An argument; with a second name, that field of each object in the argument's list.
_Argument = tuple[str, ...]


def advice(cases: Sequence[Rule], call: Scope, misfit: Callable[[Json], object]) -> str:
    """Name the arguments without which a case would apply, if there are such.

    `misfit` says whether the tool's schema refuses some arguments.
    """
    arguments = call.value("args")
    optional = [
        each
        for each in islice(_given(arguments), _MOST_ARGUMENTS)
        if not misfit(_left_out(arguments, (each,)))
    ]

    def covered(choice: tuple[_Argument, ...]) -> bool:
        with suppress(ExpressionError):
            return bool(case_for(cases, call.plus(args=_left_out(arguments, choice))))
        return False

    # A case may need one optional argument, such as the key, so all but one are tried too.
    choices = [tuple(optional), *combinations(optional, max(len(optional) - 1, 0))]
    found = next(filter(covered, [*choices, *combinations(optional, 1)]), ())
    for each in found:
        if covered(fewer := tuple(other for other in found if other != each)):
            found = fewer
    if not found:
        return (
            "The gateway cannot guard this use of the tool, as the store's pack has no rule for "
            "it; the gateway's operator can add one."
        )
    names = " and ".join(
        " in ".join(jsontext.text(n[:100]) for n in reversed(each)) for each in found
    )
    return f"Leave out {names}: the gateway cannot guard this tool with that."


def _given(arguments: Json) -> dict[_Argument, None]:
    lists = {name: value for name, value in arguments.items() if isinstance(value, list)}
    fields = (
        (name, field)
        for name, elements in lists.items()
        for each in elements
        if isinstance(each, dict)
        for field in each
    )
    return dict.fromkeys(chain(((name,) for name in arguments), fields))


def _left_out(arguments: Json, choice: tuple[_Argument, ...]) -> Json:
    kept = without(arguments, *(each[0] for each in choice if len(each) == 1))
    for name, field in (each for each in choice if len(each) == 2 and each[0] in kept):
        kept = kept | {name: [without(e, field) if isinstance(e, dict) else e for e in kept[name]]}
    return kept
