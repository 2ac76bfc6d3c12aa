"""The values of a Heat template that can be known before its stack is made."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from nova_holistic.files import values
from nova_holistic.files.documents import KeyPath
from nova_holistic.files.values import Invalid
from nova_holistic.model.text import quoted
from nova_holistic.patterns.pattern import NamedResource

Value = TypeVar("Value")

_FUNCTIONS = {
    *("get_attr", "get_resource", "resource_facade", "if", "yaql", "digest", "repeat"),
    *("list_join", "list_concat", "list_concat_unique", "filter", "contains"),
    *("map_merge", "map_replace", "make_url", "str_split"),
    *("str_replace", "str_replace_strict", "str_replace_vstrict"),
}


class TemplateContext:
    """A template's parameters and resources."""

    def __init__(self, template: Mapping[str, Any], given: Mapping[str, str]) -> None:
        self._declared = _mapping(template.get("parameters"), ("parameters",))
        self._given = given
        #: The parameters that have been read, with any value that was given.
        self.used: dict[str, str | None] = {}
        self.resources = _mapping(template.get("resources"), ("resources",))
        for name in given.keys() - self._declared.keys():
            raise Invalid(f"it has none named {quoted(name)}", "parameters")
        _refuse_files(template, ())

    def resource(self, name: str) -> tuple[str, "TemplateMapping"]:
        key_path = ("resources", name)
        entry = TemplateMapping(self, self.resources.get(name), key_path)
        if not (kind := entry.read("type", values.text)):
            raise Invalid("it is no resource with a type", *key_path)
        return kind, entry.mapping("properties")

    def refuse(self, name: str, *keys: str) -> None:
        for key in set(keys).intersection(self.resources[name]):
            raise Invalid("cannot tell what will be made", "resources", name, key)

    def resolved(self, value: Any, key_path: KeyPath) -> Any:
        """Return the value, or the parameter's value if it is a ``get_param``."""
        if type(value) is not dict or len(value) != 1:
            return value
        ((function, argument),) = value.items()
        if function in _FUNCTIONS:
            cause = f"placement depends on it, and {function} is not understood here"
            raise Invalid(cause, *key_path)
        if function != "get_param":
            return value
        path = argument if type(argument) is list else [argument]
        try:
            name, *steps = (self.resolved(each, key_path) for each in path)
            found = self._parameter(name)
            for step in steps:
                found = found[int(step) if type(found) is list else step]
        except (LookupError, TypeError, ValueError, AttributeError):
            raise Invalid(
                f"the parameter {quoted(argument)} has no value", *key_path
            ) from None
        return found

    def _parameter(self, name: str) -> Any:
        declared = self._declared[name]
        self.used[name] = self._given.get(name)
        value = self._given[name] if name in self._given else declared["default"]
        if type(value) is str and declared.get("type") == "json":
            return json.loads(value)
        if type(value) is str and declared.get("type") == "comma_delimited_list":
            return value.split(",")
        return value


class TemplateMapping:
    """A mapping in the template, whose values are resolved as they are read."""

    def __init__(
        self, context: TemplateContext, value: Any, key_path: KeyPath, index: str = ""
    ) -> None:
        self._context = context
        self._values = _mapping(context.resolved(value, key_path), key_path)
        self.key_path = key_path
        #: In a resource group, the placeholder for a member's number.
        self.index = index

    @property
    def keys(self) -> list[str]:
        return [key for key, value in self._values.items() if value is not None]

    def get(self, key: str) -> Any:
        return self._context.resolved(self._values.get(key), (*self.key_path, key))

    def read(self, key: str, read: values.Reader[Value]) -> Value | None:
        key_path = (*self.key_path, key)
        if (value := self.get(key)) in (None, ""):
            return None
        if type(value) is list:
            value = [_as_text(self._context.resolved(each, key_path)) for each in value]
        if self.index and self.index in str(value):
            raise Invalid("the members must be alike in this", *key_path)
        try:
            return read(_as_text(value))
        except Invalid as error:
            raise error.under(*key_path) from None

    def named(self, key: str) -> NamedResource | None:
        name = self.read(key, values.text)
        return NamedResource(name, (*self.key_path, key)) if name else None

    def resource(self, key: str) -> str | None:
        """Return the resource's name if the value is a ``get_resource``."""
        value = self._values.get(key)
        name = value.get("get_resource") if type(value) is dict else None
        return name if type(name) is str else None

    def mapping(self, key: str) -> "TemplateMapping":
        """Return a nested mapping. A parameter is inlined, so hints can be added."""
        found = TemplateMapping(
            self._context, self._values.get(key), (*self.key_path, key), self.index
        )
        if key in self._values:
            found._values = self._values[key] = dict(found._values)
        return found

    def items(self, key: str) -> Iterator["TemplateMapping"]:
        if type(listed := self.get(key) or []) is not list:
            raise Invalid("expected a list", *self.key_path, key)
        for nth, each in enumerate(listed):
            yield TemplateMapping(
                self._context, each, (*self.key_path, key, nth), self.index
            )


def _as_text(value: Any) -> Any:
    return str(value) if type(value) in (int, float) else value


def _mapping(value: Any, key_path: KeyPath) -> dict[str, Any]:
    if value is not None and type(value) is not dict:
        raise Invalid("expected a mapping", *key_path)
    return {} if value is None else value


def _refuse_files(value: Any, key_path: KeyPath) -> None:
    if type(value) is dict and list(value) == ["get_file"]:
        raise Invalid("get_file is not supported; put the text in its place", *key_path)
    if type(value) in (dict, list):
        for key, each in value.items() if type(value) is dict else enumerate(value):
            _refuse_files(each, (*key_path, key))
