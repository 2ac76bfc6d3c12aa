"""Tells what the stack creates from what exists already."""

from collections import defaultdict
from collections.abc import Sequence

from nova_holistic.model.text import quoted
from nova_holistic.patterns.hot.resources import Reference, Resource
from nova_holistic.patterns.hot.terms import Term
from nova_holistic.patterns.hot.unknowns import NotKnown, Unknown
from nova_holistic.patterns.pattern import NamedResource

#: The properties by whose values a template may refer to a resource that it creates.
_NAMING = ("name", "flavorid", "availability_zone")

Kinds = tuple[str, ...]


class Created:
    """All the resources that the stack will create."""

    def __init__(self, resources: Sequence[Resource]) -> None:
        self._by_kind: dict[str, list[Resource]] = defaultdict(list)
        for each in resources:
            self._by_kind[each.kind].append(each)
        self._names: dict[Kinds, dict[str, Resource]] = {}
        self._referrers: dict[tuple[str, str], dict[Resource, list[Resource]]] = {}

    def of_kind(self, kind: str) -> Sequence[Resource]:
        return self._by_kind[kind]

    def find(self, term: Term, *kinds: str) -> Resource | None:
        """Return the resource that the term gives, by ``get_resource`` or by name."""
        if type(term.value) is not str:
            return referred(term, *kinds)
        if kinds not in self._names:
            self._names[kinds] = {
                name: each
                for kind in kinds
                for each in self._by_kind[kind]
                for key in _NAMING
                if type(name := each.properties[key].value) is str and name
            }
        return self._names[kinds].get(term.value)

    def outside(self, term: Term, *kinds: str) -> NamedResource | None:
        """Read the name of something that must exist before the stack does."""
        if own := self.find(term, *kinds):
            unknown = Unknown(f"the stack creates {quoted(own.name)}")
            raise NotKnown.of(unknown, term.key_path)
        return term.named()

    def referrers(self, target: Resource, kind: str, *keys: str) -> Sequence[Resource]:
        """Return the resources of a kind whose property gives the target."""
        if (kind, target.kind) not in self._referrers:
            found = self._referrers[kind, target.kind] = defaultdict(list)
            for each in self._by_kind[kind]:
                if other := self.find(each.properties.either(*keys), target.kind):
                    found[other].append(each)
        return self._referrers[kind, target.kind][target]


def referred(term: Term, *kinds: str) -> Resource | None:
    """Return the resource whose id the term is, if it is of one of these kinds."""
    if isinstance(value := term.value, Reference) and value.resource.kind in kinds:
        return value.resource
    return None
