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
from nova_holistic.patterns.hot.functions import Call
from nova_holistic.patterns.hot.unknowns import NotKnown, Unknown
from nova_holistic.patterns.pattern import NamedResource

if TYPE_CHECKING:
    from nova_holistic.patterns.hot.stacks import Stack

#: What an ``if`` with no third argument gives. Its key or list item is left out.
ABSENT: Any = object()


@dataclass(frozen=True)
class Term:
    """Its readers raise NotKnown, or Invalid if the value is of the wrong kind."""

    stack: "Stack"
    expression: Any
    key_path: KeyPath
    is_evaluated: bool = False
    #: The placeholder and the index of each resource group around it, outermost first.
    indexes: tuple[tuple[str, str | Unknown], ...] = ()

    @cached_property
    def _outline(self) -> tuple[Any, bool]:
        """The value with its parts not yet evaluated, if that is possible."""
        if self.is_evaluated:
            return self.expression, True
        chosen = self.stack.chosen(self.expression, self.key_path)
        if self.stack.dialect.call(chosen)[0]:
            return self.stack.evaluate(chosen, self.key_path), True
        return chosen, False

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
        self._check_is_no_call(value)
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
            self._check_is_no_call(outline)
            raise Invalid(f"expected {words}", *self.key_path)
        return outline

    def _check_is_no_call(self, value: Any) -> None:
        """Heat reads a group's members again, as version 2015-04-30."""
        if (
            self.indexes
            and type(value) is dict
            and [*value] in (["repeat"], ["digest"])
        ):
            unknown = Unknown("it uses a function of a later template version")
            raise NotKnown.of(unknown, self.key_path)

    def _part(self, expression: Any, step: str | int) -> "Term":
        self.stack.budget.spend(1, self.key_path)
        key_path = (*self.key_path, step)
        return Term(self.stack, expression, key_path, self._outline[1], self.indexes)


def _as_text(value: Any) -> Any:
    return str(value) if type(value) in (int, float) else value
