"""Which of a host's providers can give a server its resources, by their traits.

A flavor asks in groups: ``resources1:VGPU`` and ``trait1:CUSTOM_A100`` are one. As in
Placement, a group with such a suffix is met by one provider. The group without a
suffix has the other resources, and its traits may be on any provider of those.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from nova_holistic.snapshot.cloud import Amounts, Node, Provider, Server

_REQUEST = re.compile(r"(resources|trait)([a-zA-Z0-9_-]{0,64}):(.+)")


class RequestGroup(NamedTuple):
    """The resource classes and the traits of one of Placement's request groups."""

    classes: frozenset[str]
    required: frozenset[str]
    forbidden: frozenset[str]
    has_suffix: bool

    def providers(self, node: Node, resource_class: str) -> Sequence[Provider]:
        """The node's providers that may give this resource class to the group."""
        usable = [
            each
            for each in tree_of(node)
            if self.forbidden.isdisjoint(each.traits)
            and not self.classes.isdisjoint(each.capacity)
        ]
        own = [each for each in usable if resource_class in each.capacity]
        others = [] if self.has_suffix else [e for e in usable if e not in own]
        needed = self.required.difference(*(each.traits for each in others))
        return [each for each in own if needed.issubset(each.traits)]

    def is_met(self, node: Node) -> bool:
        """Whether the node has the traits. Amounts and room are not considered."""
        if self.classes and node.providers:
            return all(self.providers(node, each) for each in self.classes)
        traits = node.traits
        return self.required.issubset(traits) and self.forbidden.isdisjoint(traits)

    def describe(self, resource_class: str) -> str:
        traits = [*sorted(self.required), *(f"!{t}" for t in sorted(self.forbidden))]
        return f"{resource_class} with {','.join(traits)}"


def is_request(key: str) -> bool:
    """Whether an extra spec asks for a trait, or for a resource in a named group."""
    return bool(_REQUEST.match(key)) and not key.startswith("resources:")


def resources_in(extra_specs: Mapping[str, str]) -> Iterator[tuple[str, int]]:
    """Each resource class that the specs ask for in any group, with its amount."""
    for key, value in extra_specs.items():
        found = _REQUEST.match(key)
        if found and found[1] == "resources" and value.isdecimal():
            yield found[3], int(value)


def tree_of(node: Node) -> Sequence[Provider]:
    return node.providers or [Provider(node.name, node.resources, {}, node.traits)]


def groups_of(server: Server) -> Iterator[tuple[RequestGroup, Amounts]]:
    """The server's request groups that name a trait, each with its amounts."""
    amounts: dict[str, Counter[str]] = defaultdict(Counter)
    traits: dict[str, dict[str, bool]] = defaultdict(dict)
    for key, value in server.extra_specs.items():
        if found := _REQUEST.match(key):
            kind, suffix, name = found.groups()
            if kind == "trait":
                traits[suffix][name] = value == "required"
            elif suffix and value.isdecimal():
                amounts[suffix][name] = int(value)
    amounts[""] = Counter(server.resources) - sum(amounts.values(), Counter[str]())
    for suffix, named in traits.items():
        required = frozenset(name for name, is_required in named.items() if is_required)
        own, forbidden = +amounts[suffix], frozenset(named) - required
        yield RequestGroup(frozenset(own), required, forbidden, bool(suffix)), own
