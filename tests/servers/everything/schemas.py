"""Schemas whose keywords the suite looks for on the wire."""


def record(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def _titled(*values):
    return [{"const": value, "title": value.title()} for value in values]


STRING = {"type": "string"}

CONTACT = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "$defs": {"address": {"$anchor": "addressDef", **record(street=STRING, city=STRING)}},
    **record(
        name=STRING,
        address={"$ref": "#/$defs/address"},
        contactMethod={**STRING, "enum": ["phone", "email"]},
        phone=STRING,
        email=STRING,
    ),
    "additionalProperties": False,
    "allOf": [{"anyOf": [{"required": [way]} for way in ("phone", "email")]}],
    "if": record(["contactMethod"], contactMethod={"const": "phone"}),
    "then": {"required": ["phone"]},
    "else": {"required": ["email"]},
}

ROUTED = record(
    ["region"],
    region={**STRING, "x-mcp-header": "Region"},
    priority={"type": "integer", "x-mcp-header": "Priority"},
    urgent={"type": "boolean", "x-mcp-header": "Urgent"},
)

ACCOUNT_FORM = record(["username", "email"], username=STRING, email=STRING)

DEFAULTS_FORM = record(
    name={**STRING, "default": "John Doe"},
    age={"type": "integer", "default": 30},
    score={"type": "number", "default": 95.5},
    status={**STRING, "enum": ["active", "inactive", "pending"], "default": "active"},
    verified={"type": "boolean", "default": True},
)

_OPTIONS = {**STRING, "enum": ["option1", "option2", "option3"]}
_TITLED = _titled("value1", "value2", "value3")

ENUMS_FORM = record(
    untitledSingle=_OPTIONS,
    titledSingle={**STRING, "oneOf": _TITLED},
    legacyEnum={**STRING, "enum": ["opt1", "opt2", "opt3"], "enumNames": ["One", "Two", "Three"]},
    untitledMulti={"type": "array", "items": _OPTIONS},
    titledMulti={"type": "array", "items": {"anyOf": _TITLED}},
)
