"""Finds what a resource's type stands for, by the ``resource_registry``."""

import dataclasses
import fnmatch
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from nova_holistic.files.documents import KeyPath
from nova_holistic.files.values import Invalid
from nova_holistic.model.text import quoted
from nova_holistic.patterns.hot.files import ENDINGS
from nova_holistic.patterns.hot.unknowns import Budget

#: Of the environment that Heat ships, only this bears on placement.
_OLD_PREFIX, _NEW_PREFIX = "OS::Quantum", "OS::Neutron"


class Resolved(NamedTuple):
    #: One of Heat's own types, or the key of a template.
    kind: str
    #: The entry for all resources that gave this template, if one did.
    entry: str | None = None
    #: The entries that would have applied, were this not inside their own templates.
    skipped: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Registry:
    """The registry as one stack sees it."""

    budget: Budget
    types: Mapping[str, str]
    #: The entries for single resources of this stack, by their names.
    resources: Mapping[str, Any]
    #: Inside a template that an entry names, that entry does not apply.
    suspended: frozenset[str] = frozenset()

    @classmethod
    def of(cls, budget: Budget, section: Mapping[str, Any]) -> Self:
        types = {k: v for k, v in sorted(section.items()) if type(v) is str}
        return cls(budget, types, _mapping(section.get("resources")))

    def within(self, name: str, entry: str | None, key_path: KeyPath) -> Self:
        """Return the registry of a resource's nested stack."""
        self.budget.spend(len(self.resources), key_path)
        resources: dict[str, Any] = {}
        for pattern, entries in self.resources.items():
            if fnmatch.fnmatchcase(name, pattern):
                resources |= _mapping(entries)
        resources |= _mapping(self.resources.get(name))
        suspended = self.suspended | {entry} if entry else self.suspended
        return dataclasses.replace(self, resources=resources, suspended=suspended)

    def resolve(self, kind: str, name: str, key_path: KeyPath) -> Resolved:
        seen, skipped, entry = set[str](), set[str](), None
        while not kind.endswith(ENDINGS):
            if kind in seen:
                cause = f"the resource_registry maps {quoted(kind)} back to itself"
                raise Invalid(cause, *key_path)
            seen.add(kind)
            self.budget.spend_on_text(len(kind) + 8 * len(self.types), key_path)
            for entry, target in self._matches(kind, name):
                if entry not in self.suspended:
                    kind = target
                    break
                skipped.add(str(entry))
            else:
                if kind.startswith(_OLD_PREFIX):
                    kind = _NEW_PREFIX + kind.removeprefix(_OLD_PREFIX)
                return Resolved(kind, None, frozenset(skipped))
        return Resolved(kind, entry, frozenset(skipped))

    def _matches(self, kind: str, name: str) -> Iterator[tuple[str | None, str]]:
        """Yield entries and their targets in Heat's order, which is by their names."""
        if type(own := _mapping(self.resources.get(name)).get(kind)) is str:
            yield None, own
        for entry, target in self.types.items():
            is_wildcard = entry.endswith("*") and not target.endswith(ENDINGS)
            if entry == kind:
                yield entry, target
            elif is_wildcard and kind.startswith(entry[:-1]) and kind != target:
                rest = kind[len(entry) - 1 :]
                yield entry, target[:-1] + rest if target.endswith("*") else target


def _mapping(value: Any) -> dict[str, Any]:
    return value if type(value) is dict else {}
