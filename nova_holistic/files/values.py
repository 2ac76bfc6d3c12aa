"""Converts a document's strings to typed values. Errors carry the path to the value."""

import math
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from nova_holistic.model.text import quoted
from nova_holistic.model.typos import nearest

Value = TypeVar("Value")
Reader = Callable[[Any], Value]

MOST_CHARACTERS = 4096
_LARGEST = 10**15
_FLAGS = dict.fromkeys(("true", "yes", "y", "on", "1"), True) | dict.fromkeys(
    ("false", "no", "n", "off", "0"), False
)


class Invalid(Exception):
    """A value is wrong. The keys and list positions that lead to it come with it."""

    def __init__(self, cause: str, *key_path: str | int) -> None:
        self.cause = cause
        self.key_path = key_path

    def under(self, *key_path: str | int) -> "Invalid":
        return Invalid(self.cause, *key_path, *self.key_path)

    def __str__(self) -> str:
        keys = [step for step in self.key_path if isinstance(step, str) and step]
        return f"{keys[-1][:60]}: {self.cause}" if keys else self.cause


def _expected(what: str, value: Any) -> Invalid:
    shapes = {dict: "a mapping", list: "a list", type(None): "nothing"}
    return Invalid(f"expected {what}, not {shapes.get(type(value)) or quoted(value)}")


def text(value: Any) -> str:
    if type(value) is bool:
        return str(value).lower()
    if type(value) is not str or not (stripped := value.strip()):
        raise _expected("text", value)
    if len(stripped) > MOST_CHARACTERS:
        raise Invalid(f"it is longer than {MOST_CHARACTERS} characters")
    return stripped


def texts(value: Any) -> list[str]:
    """Read one string, or a list of strings."""
    return list_of(text)(value) if type(value) is list else [text(value)]


def number(value: Any) -> float:
    try:
        amount = float(value) if type(value) is str else math.nan
    except ValueError:
        amount = math.nan
    if not 0 <= amount <= _LARGEST:
        raise _expected("a number from 0 up, with no unit", value)
    return amount


def whole(value: Any) -> int:
    if not (amount := number(value)).is_integer():
        raise _expected("a whole number", value)
    return int(amount)


def flag(value: Any) -> bool:
    if (state := _FLAGS.get(str(value).strip().lower())) is None:
        raise _expected("true or false", value)
    return state


def list_of(read: Reader[Value]) -> Reader[list[Value]]:
    def read_all(items: Any) -> list[Value]:
        if type(items) is not list:
            raise _expected("a list", items)
        found = []
        for nth, item in enumerate(items):
            try:
                found.append(read(item))
            except Invalid as error:
                raise error.under(nth) from None
        return found

    return read_all


def mapping_of(
    read: Reader[Value], spell: Callable[[str], str] = text
) -> Reader[dict[str, Value]]:
    """Make a reader of a mapping. It skips keys that have no value."""

    def read_all(mapping: Any) -> dict[str, Value]:
        if type(mapping) is not dict:
            raise _expected("a mapping", mapping)
        found = {}
        for key, value in mapping.items():
            try:
                if (name := spell(key)) in found:
                    raise Invalid("duplicate key")
                if value is not None:
                    found[name] = read(value)
            except Invalid as error:
                raise error.under(key) from None
        return found

    return read_all


def cached(read: Reader[Value]) -> Reader[Value]:
    """Cache a reader of flat mappings, so that equal ones share one result."""
    known: dict[object, Value] = {}

    def read_once(mapping: Any) -> Value:
        try:
            key = tuple(mapping.items())
            return known[key]
        except KeyError:
            return known.setdefault(key, read(mapping))
        except (AttributeError, TypeError):
            return read(mapping)

    return read_once


def record(
    make: Callable[..., Value], readers: Mapping[str, Reader[Any]], *required: str
) -> Reader[Value]:
    """Make a reader of fixed keys. It ignores ``x-`` keys, which may hold anchors."""

    def read(mapping: Any) -> Value:
        if type(mapping) is not dict:
            raise _expected("a mapping", mapping)
        fields = {}
        for key, value in mapping.items():
            if key not in readers:
                if key.startswith("x-"):
                    continue
                raise Invalid(
                    f"unknown key; did you mean {nearest(key, readers)}?", key
                )
            if value is not None:
                try:
                    fields[key] = readers[key](value)
                except Invalid as error:
                    raise error.under(key) from None
        for key in required:
            if key not in fields:
                raise Invalid(f"{key} is missing")
        return make(**fields)

    return read
