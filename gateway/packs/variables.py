"""The variables that a pack's expressions may use, and how a field becomes an expression."""

from pydantic import GetPydanticSchema
from pydantic_core import core_schema

from gateway.cel.expression import Expression

CALL = ("args", "vars")
TARGET = ("key", "target", "vars")
RESULT = ("text", "data", "error")


def cel(variables: tuple[str, ...], gives: type = object) -> GetPydanticSchema:
    """Annotates a field whose text is compiled as it is loaded."""
    schema = core_schema.no_info_after_validator_function(
        lambda source: Expression(source, variables, gives), core_schema.str_schema()
    )
    return GetPydanticSchema(lambda _type, _handler: schema)
