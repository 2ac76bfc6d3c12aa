"""Converts a parameter's value to its declared type, as Heat does."""

import json
from typing import Any

from nova_holistic.files import values
from nova_holistic.patterns.hot.unknowns import Unknown

STRING, NUMBER, LIST, JSON, BOOLEAN = (
    "string",
    "number",
    "commadelimitedlist",
    "json",
    "boolean",
)
_EMPTY: dict[str, Any] = {STRING: "", NUMBER: 0, LIST: [], JSON: {}, BOOLEAN: False}


def is_hidden(declared: Any) -> bool:
    flags = map(declared.get, ("hidden", "NoEcho")) if type(declared) is dict else ()
    return any(str(each).lower() == "true" for each in flags)


def type_of(declared: Any) -> str:
    """Return the type in a parameter's declaration, which either format may spell."""
    kind = declared.get("type", declared.get("Type")) if type(declared) is dict else ""
    return str(kind).lower().replace("_", "")


def converted(value: Any, kind: str) -> Any:
    if isinstance(value, Unknown):
        return value
    if kind == NUMBER:
        return _number(value)
    if kind == BOOLEAN:
        short = {"t": "true", "f": "false"}.get(str(value).strip().lower(), value)
        try:
            return values.flag(short)
        except values.Invalid as error:
            raise ValueError(error.cause) from None
    if kind == LIST:
        if type(value) is list:
            return [x if isinstance(x, Unknown) else str(x) for x in value]
        return value.split(",") if value != "" else []
    if kind == JSON:
        return json.loads(value) if value and type(value) is str else value
    return str(value)


def from_property(value: Any, kind: str) -> Any:
    """Convert what a resource passes to its nested template.

    A null does not mean the parameter's default, and a list travels as one text.
    """
    if value is None:
        return _EMPTY[kind]
    if kind == STRING and type(value) in (dict, list):
        raise TypeError("expected text")
    if kind != LIST or type(value) is not list:
        return converted(value, kind)
    if value and type(value[0]) is dict:
        return Unknown("Heat flattens a list of mappings")
    items = [
        part
        for each in value
        for part in ([each] if isinstance(each, Unknown) else (each or "").split(","))
    ]
    return [] if items == [""] else items


def _number(value: Any) -> Any:
    if isinstance(value, int | float):
        return value
    try:
        return int(value)
    except ValueError:
        return float(value)
