"""Building blocks that state a file format once, for its reader and its JSON Schema."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from nova_holistic.files import values
from nova_holistic.files.values import Invalid
from nova_holistic.model.text import quoted


class Field(NamedTuple):
    """A kind of value: the function that reads it, and the schema that describes it."""

    read: values.Reader[Any]
    schema: Mapping[str, Any]

    def doc(self, description: str, **keywords: Any) -> "Field":
        return Field(self.read, {"description": description, **self.schema, **keywords})


# The reader takes any scalar as text, but an editor sees YAML's types.
SCALAR = {"type": ["string", "number", "boolean"]}
TEXT = Field(
    values.text, SCALAR | {"minLength": 1, "maxLength": values.MOST_CHARACTERS}
)


def matching(expression: str, words: str) -> Field:
    def read(value: Any) -> str:
        if not re.fullmatch(expression, name := values.text(value)):
            raise Invalid(f"{quoted(name)} will not do as a name: use {words}")
        return name

    return Field(read, {"type": "string", "pattern": f"^{expression}$"})


def integer(most: int) -> Field:
    def read(value: Any) -> int:
        if not 1 <= (number := values.whole(value)) <= most:
            raise Invalid(f"it must be from 1 to {most:,}, not {number:,}")
        return number

    return Field(read, {"type": "integer", "minimum": 1, "maximum": most})


def array(item: Field, **keywords: Any) -> Field:
    schema = {"type": "array", "items": item.schema, **keywords}
    return Field(values.list_of(item.read), schema)


def either(usual: Field, container: type, other: Field) -> Field:
    """Read a value as ``other`` if it is of the ``container`` type, list or dict."""
    return Field(
        lambda value: (other if type(value) is container else usual).read(value),
        {"anyOf": [usual.schema, other.schema]},
    )


def converted(field: Field, convert: Callable[[Any], Any]) -> Field:
    return Field(lambda value: convert(field.read(value)), field.schema)


def one_or_more(item: Field) -> Field:
    return either(converted(item, lambda value: [value]), list, array(item))


def mapping(key: Field, value: Field, **keywords: Any) -> Field:
    """A mapping whose keys the user chooses. An entry without a value is an error."""

    def read(entries: Any) -> dict[str, Any]:
        for name, each in entries.items() if type(entries) is dict else ():
            if each is None:
                raise Invalid("it is empty", name)
        return values.mapping_of(value.read, key.read)(entries)

    schema = {"propertyNames": key.schema, "additionalProperties": value.schema}
    return Field(read, {"type": "object", **schema, **keywords})


def record(make: Callable[..., Any], *required: str, **fields: Field) -> Field:
    """A mapping with fixed keys, which are passed to ``make``."""
    readers = {key: field.read for key, field in fields.items()}
    schema = {
        "type": "object",
        "required": list(required),
        "properties": {key: field.schema for key, field in fields.items()},
        "patternProperties": {"^x-": True},
        "additionalProperties": False,
    }
    return Field(values.record(make, readers, *required), schema)
