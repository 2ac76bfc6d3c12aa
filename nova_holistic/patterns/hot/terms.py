"""A part of a template, which is evaluated only as far as it is read.

So a parameter that placement does not need may have no value, and is never recorded.
"""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from nova_holistic.files import values
from nova_holistic.files.documents import KeyPath
from nova_holistic.files.values import Invalid
from nova_holistic.patterns.hot import dialects
from nova_holistic.patterns.hot.functions import Call
from nova_holistic.patterns.hot.unknowns import NotKnown, Unknown
from nova_holistic.patterns.pattern import NamedResource

if TYPE_CHECKING:
    from nova_holistic.patterns.hot.stacks import Stack

#: What an ``if`` with no third argument gives. Its key or list item is left out.
ABSENT: Any = object()
_OF_MEMBERS = dialects.of({dialects.HOT: "2015-04-30"})


@dataclass(frozen=True)
class Term:
    """Its readers raise NotKnown, or Invalid if the value is of the wrong kind."""

    stack: "Stack"
    expression: Any
    key_path: KeyPath
    is_evaluated: bool = False
    #: The placeholder and the index of each resource group around it, outermost first.
    indexes: tuple[tuple[str, str | Unknown], ...] = ()
    #: Whether it is in the properties of a group's member.
    is_of_member: bool = False

    @cached_property
    def _outline(self) -> tuple[Any, bool]:
        """The value with its parts not yet evaluated, if that is possible."""
        if self.is_evaluated:
            return self._unless_call(self.expression), True
        chosen = self.stack.chosen(self.expression, self.key_path)
        if self.stack.dialect.call(chosen)[0]:
            return self._unless_call(self.stack.evaluate(chosen, self.key_path)), True
        return self._unless_call(chosen), False

    def __getitem__(self, key: str) -> "Term":
        outline, _ = self._outline
        if isinstance(outline, Unknown):
            return self._part(outline, key)
        return self._part(self._mapping().get(key, ABSENT), key)

    def either(self, *keys: str) -> "Term":
        """Return the first of a property's spellings that has a value."""
        return next((term for key in keys if (term := self[key]).is_set), self[keys[0]])

    def with_index(self, placeholder: str, index: str | Unknown) -> "Term":
        return dataclasses.replace(self, indexes=(*self.indexes, (placeholder, index)))

    @property
    def is_absent(self) -> bool:
        return self._outline[0] is ABSENT

    @property
    def is_set(self) -> bool:
        return not self.is_absent and self._outline[0] not in (None, "")

    @cached_property
    def value(self) -> Any:
        """The whole value, which may be unknown or have unknown parts."""
        value, is_evaluated = self._outline
        if not is_evaluated:
            value = self.stack.evaluate(value, self.key_path)
        if self.is_of_member:
            value = self._without_calls(value)
        return None if value is ABSENT else self.with_indexes(value)

    def with_indexes(self, value: Any) -> Any:
        call = Call(self.stack.budget, self.key_path)
        for placeholder, index in self.indexes:
            value = call.replaced(value, placeholder, index, in_keys=False)
        return value

    def known(self) -> Any:
        if unknown := self.stack.budget.scan(self.value, self.key_path):
            raise NotKnown.of(unknown, self.key_path)
        return self.value

    def read(self, reader: values.Reader[values.Value]) -> values.Value | None:
        if (value := self.known()) in (None, ""):
            return None
        try:
            return reader(
                list(map(_as_text, value)) if type(value) is list else _as_text(value)
            )
        except Invalid as error:
            raise error.under(*self.key_path) from None

    def text(self) -> str | None:
        return self.read(values.text)

    def whole(self) -> int | None:
        return self.read(values.whole)

    def named(self) -> NamedResource | None:
        return NamedResource(name, self.key_path) if (name := self.text()) else None

    def names(self) -> list[str]:
        self.stack.budget.spend(len(mapping := self._mapping()), self.key_path)
        return list(mapping)

    def items(self) -> Iterator["Term"]:
        for nth, each in enumerate(self._shaped(list, "a list")):
            if not (item := self._part(each, nth)).is_absent:
                yield item

    def _mapping(self) -> dict[str, Any]:
        mapping: dict[str, Any] = self._shaped(dict, "a mapping")
        return mapping

    def _shaped(self, shape: type, words: str) -> Any:
        outline, _ = self._outline
        if isinstance(outline, Unknown):
            raise NotKnown.of(outline, self.key_path)
        if not self.is_set:
            return shape()
        if type(outline) is not shape:
            raise Invalid(f"expected {words}", *self.key_path)
        return outline

    def _unless_call(self, value: Any) -> Any:
        """Heat puts members in a template of their own, where data may be a call."""
        if self.is_of_member and (name := _OF_MEMBERS.call(value)[0]):
            return Unknown(
                f"Heat reads its group's members again, and then calls {name}"
            )
        return value

    def _without_calls(self, value: Any) -> Any:
        self.stack.budget.spend(1, self.key_path)
        value = self._unless_call(value)
        if type(value) is dict:
            return {key: self._without_calls(each) for key, each in value.items()}
        return list(map(self._without_calls, value)) if type(value) is list else value

    def _part(self, expression: Any, step: str | int) -> "Term":
        self.stack.budget.spend(1, self.key_path)
        key_path = (*self.key_path, step)
        return Term(
            self.stack,
            expression,
            key_path,
            self._outline[1],
            self.indexes,
            self.is_of_member,
        )


def _as_text(value: Any) -> Any:
    return str(value) if type(value) in (int, float) else value
