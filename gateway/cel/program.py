"""The CEL runtime, kept to time that grows with what an expression reads.

The runtime copies each value that it is given, holds the interpreter's lock while it runs, and
takes quadratic time over `map` and `filter`. So it gets only the fields that are read, and a
long list a piece at a time.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import orjson
from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_lists, ext_optional, ext_strings

from gateway.cel import functions, syntax
from gateway.cel.marks import as_evaluated, crossing, plain, unmark
from gateway.wire import jsontext
from gateway.wire.jsontext import Json

_PIECE = 40
_LONGEST_LOOP = 10_000  # as in the runtime itself
ALL = 2**31

# What programs gave for small inputs: a write asks the same before and after, for one.
_answers: dict[tuple["Program", str], Any] = {}
_SMALL, _MOST_ANSWERS = 256, 1024

Values = Callable[[str], Any]  # A variable's value by its name. Raises KeyError if there is none.


class Failed(Exception):
    """The message may quote memory content."""


class _NotJson(Failed):
    def __init__(self) -> None:
        super().__init__("its value is not JSON")


class Program:
    """Raises RuntimeError if `source` does not compile."""

    def __init__(self, source: str, variables: tuple[str, ...]) -> None:
        self._source, self._variables = source, variables
        self._compiled = _environment(variables).compile(source)
        self.gives: str = self._compiled.return_type().name()
        self.reads = syntax.reads(source, variables)
        self._path = syntax.path(source) if self.reads else None
        self._loops = syntax.loops(source)
        self._pure = not any(name in source for name in functions.ON_DISK)

    def __call__(self, values: Values, most: int = ALL) -> Any:
        """Do not change the value. A list longer than `most` may be cut, but is still longer."""
        if self._path and (found := self._follow(values)) is not None:
            return as_evaluated(found)
        if self._loops:
            lists = [self._list(loop, values) for loop in self._loops]
            if any(each and len(each) > _PIECE for each in lists):
                try:
                    return self._in_pieces(values, lists, most)
                except _NotJson:  # Such as a list of optionals, which only the runtime can hold.
                    pass
        data = self._given(values)
        if not (raw := plain(data)):
            return self._run(*crossing(data))
        if len(raw) > _SMALL or not self._pure:
            return self._run(data, False)
        asked = self, raw.decode()  # orjson's bytes keep all the room that they were given.
        if (answer := _answers.get(asked)) is None:
            if len(_answers) >= _MOST_ANSWERS:
                _answers.clear()
            answer = _answers[asked] = self._run(data, False)
        return answer

    def view(self, values: Values) -> Any:
        """The value, without a copy where it is a part of a variable."""
        found = self._follow(values) if self._path else None
        return self(values) if found is None else found

    def _follow(self, values: Values) -> Any:
        name, *fields = self._path or ("",)
        try:
            return functools.reduce(dict.__getitem__, fields, values(name))
        except (KeyError, TypeError):
            return None

    def _given(self, values: Values) -> Json:
        data = {}
        for name, fields in self.reads.items():
            try:
                data[name] = syntax.narrowed(values(name), fields) if fields else values(name)
            except KeyError:  # The runtime reports that, if it comes to need it.
                continue
        return data

    def _run(self, data: Json | cel.Activation, marked: bool) -> Any:
        try:
            evaluate = self._compiled.eval
            outcome = evaluate(None, data) if isinstance(data, dict) else evaluate(data)
            value = outcome.plain_value()
        except RuntimeError as error:
            raise Failed(str(error)) from None
        except SystemError:  # How the runtime says that Python has no such value.
            raise _NotJson from None
        if isinstance(value, str):
            if outcome.type() == cel.Type.ERROR:
                raise Failed(value)
        elif not isinstance(value, bool):
            try:
                orjson.dumps(value)
            except orjson.JSONEncodeError:
                raise _NotJson from None
        return jsontext.map_scalars(value, unmark) if marked else value

    def _list(self, loop: syntax.Loop, values: Values) -> list[Any] | None:
        try:
            found = _program(loop.over, self._variables).view(values)
        except Failed:
            return None
        return found if isinstance(found, list) else [*found] if isinstance(found, dict) else None

    def _in_pieces(self, values: Values, lists: list[list[Any] | None], most: int) -> Any:
        """Run each loop here, and then what is left of the expression."""
        rest, results = self._source, {}
        names, failure = tuple(f"_loop{n}" for n in range(len(lists))), None
        for name, loop, elements in reversed([*zip(names, self._loops, lists, strict=True)]):
            if elements is None:
                continue
            rest = f"{rest[: loop.start]}{name}{rest[loop.end :]}"
            try:
                results[name] = self._loop(loop, elements, values, most if loop.outermost else ALL)
            except _NotJson:
                raise
            except Failed as error:  # It counts only if the rest needs this loop.
                failure = error
        remainder = _program(rest, self._variables + names)
        try:
            if remainder._path and rest.strip() in results:
                return results[rest.strip()]
            given = remainder._given(lambda name: results[name] if name in names else values(name))
            return remainder._run(*crossing(given))
        except Failed as error:
            raise failure or error from None

    def _loop(self, loop: syntax.Loop, elements: list[Any], values: Values, most: int) -> Any:
        pieces = self._pieces(f"{loop.macro}({loop.body})", elements[:_LONGEST_LOOP], values)
        gathered: list[Any] = []
        failure = None
        for found in pieces:
            if isinstance(found, bool):
                if found == (loop.macro == "exists"):  # That settles it, despite any failure.
                    return found
            elif isinstance(found, list):
                gathered += found
                if len(gathered) > most:
                    return gathered[: most + 1]
            elif loop.macro in ("map", "filter"):
                raise found
            else:
                failure = found
        if len(elements) > _LONGEST_LOOP:
            raise Failed(f"it would go through more than {_LONGEST_LOOP} elements")
        if failure:
            raise failure
        return gathered if loop.macro in ("map", "filter") else loop.macro == "all"

    def each(self, name: str, elements: list[Any], values: Values) -> list[Any]:
        """The value for each of `elements` as the variable `name`."""
        gathered = []
        for found in self._pieces(f"map({name}, {self._source}\n)", elements, values):
            if isinstance(found, Failed):
                raise found
            gathered += found
        return gathered

    def _pieces(self, call: str, elements: list[Any], values: Values) -> Iterator[Any]:
        """What each piece gives, or its failure."""
        program = _program(f"_piece().{call}", self._variables)
        shared, marked = crossing(program._given(values))
        piece: list[Any] = []
        # An activation copies each variable once, however often it is used.
        source = cel.Function("_piece", [], False, lambda: piece, cel.Type.LIST)
        activation = _environment(self._variables).Activation(shared, [source])
        for start in range(0, len(elements), _PIECE):
            piece, has_marks = crossing(elements[start : start + _PIECE])
            try:
                yield program._run(activation, marked or has_marks)
            except Failed as error:
                yield error


_program = functools.lru_cache(maxsize=4096)(Program)


@functools.cache
def _environment(variables: tuple[str, ...]) -> cel.Env:
    return cel.NewEnv(
        variables=dict.fromkeys(variables, cel.Type.DYN),
        extensions=[
            ext_bindings.ExtBindings(),
            ext_lists.ExtLists(),
            ext_optional.ExtOptional(),
            ext_strings.ExtStrings(),
        ],
        functions=[
            *functions.declarations(),
            cel.FunctionDecl("_piece", [cel.Overload("_piece", cel.Type.LIST)]),
        ],
    )
