"""Nova's query for allocation candidates, taken apart."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self
from urllib import parse

import os_traits

from nova_holistic.model.hosts import BASIC

NOT_DISABLED = f"!{os_traits.COMPUTE_STATUS_DISABLED}"

_OF_ANY_HOST = {"limit", "group_policy", "in_tree", "root_required"}
_OF_ONE_PROVIDER = {"resources", "required", "member_of"}


class Term(NamedTuple):
    """One condition, as a parameter of ``GET /resource_providers``."""

    key: str
    value: str

    @property
    def name(self) -> str:
        """The trait or the resource class."""
        return self.value.partition(":")[0]

    @property
    def amount(self) -> int:
        """For a resource class."""
        return int(self.value.partition(":")[2])


class Part(NamedTuple):
    """Resources of a query that one provider must give together."""

    #: Of their request group.
    suffix: str
    amounts: tuple[tuple[str, int], ...]


@dataclass(frozen=True)
class Query:
    parameters: tuple[tuple[str, str], ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        pairs = parse.parse_qsl(text, keep_blank_values=True)
        return cls(tuple(pair for pair in pairs if pair[0] != "limit"))

    @classmethod
    def of(cls, parameters: Iterable[tuple[str, str]]) -> Self:
        """Joins the values of a key that Placement takes only once."""
        pairs: list[tuple[str, str]] = []
        joined: dict[str, list[str]] = defaultdict(list)
        for key, value in parameters:
            if key.startswith("member_of"):
                pairs.append((key, value))
            else:
                joined[key].append(value)
        return cls((*((key, ",".join(its)) for key, its in joined.items()), *pairs))

    def to_querystring(self) -> str:
        """Named as on the object that Nova's Placement client expects."""
        return parse.urlencode(self.parameters)

    @cached_property
    def amounts(self) -> Mapping[str, int]:
        """By resource class, over all request groups."""
        amounts: Counter[str] = Counter()
        for item in self._items("resources", any_suffix=True):
            resource_class, amount = item.split(":")
            amounts[resource_class] += int(amount)
        return dict(amounts)

    @cached_property
    def demands(self) -> Mapping[Term, str]:
        """Each amount that some one provider must have, and its group's suffix."""
        return {
            Term("resources", item): suffix
            for suffix in sorted(self.suffixes, reverse=True)
            for item in self._items(f"resources{suffix}")
        }

    @property
    def isolates_groups(self) -> bool:
        return ("group_policy", "isolate") in self.parameters

    @cached_property
    def is_flat(self) -> bool:
        """Whether all that it asks for is usually on a host's root provider."""
        keys = {key for key, _ in self.parameters}
        is_basic = bool(self.amounts) and self.amounts.keys() <= set(BASIC)
        return is_basic and keys <= _OF_ANY_HOST | _OF_ONE_PROVIDER

    @cached_property
    def tree(self) -> str | None:
        """The one host that it is limited to, if any."""
        return next(self._items("in_tree"), None)

    @cached_property
    def traits(self) -> Sequence[str]:
        """Those of the root and of the unnamed group. A forbidden one starts with !."""
        # OWNER_NOVA tells Nova's providers from others', and a node's root is Nova's.
        of_root = set(self._items("root_required")) - {os_traits.OWNER_NOVA}
        return sorted(of_root.union(self._items("required")))

    @cached_property
    def memberships(self) -> Sequence[tuple[frozenset[str], bool]]:
        """Sets of aggregates, and whether a host must be in one of them or in none."""
        return self._memberships("")

    @property
    def of_aggregates(self) -> list[tuple[str, str]]:
        """The parameters behind ``memberships``."""
        return [pair for pair in self.parameters if pair[0] == "member_of"]

    @cached_property
    def terms(self) -> Mapping[Term, bool]:
        """What the index cannot know by itself, and whether a host must have it."""
        terms = {
            Term("resources", item): True
            for item in self._items("resources", any_suffix=True)
            if item.split(":")[0] not in BASIC
        }
        for trait in (*self.traits, *self._items("required", any_suffix=True)):
            if not trait.startswith("!"):
                terms[Term("required", trait)] = True
            # Elsewhere, one provider of the tree may have it while another serves.
            elif self.is_flat or trait in self._items("root_required"):
                terms[Term("required", trait[1:])] = False
        return terms

    def admits_members(self, aggregates: Collection[str], suffix: str = "") -> bool:
        return all(
            some.isdisjoint(aggregates) != wanted
            for some, wanted in self._memberships(suffix)
        )

    def may_share_from(self, aggregates: Collection[str]) -> bool:
        """Whether any group admits a sharing provider that is in these aggregates."""
        return any(self.admits_members(aggregates, each) for each in self.suffixes)

    def of_providers(self) -> str:
        """A flat query's traits and aggregates, for ``GET /resource_providers``."""
        required = [("required", trait) for trait in self.traits]
        return self.of([*self.of_aggregates, *required]).to_querystring()

    def for_listing(self) -> str:
        """The whole of a flat query, for ``GET /resource_providers``."""
        kept = [pair for pair in self.parameters if pair[0] in ("resources", "in_tree")]
        return "&".join(filter(None, (parse.urlencode(kept), self.of_providers())))

    def parts(self, classes: Collection[str]) -> list[Part]:
        """The parts that sharing providers with these resource classes could give."""
        parts: list[Part] = []
        for suffix in self.suffixes:
            if suffix in self._items("same_subtree") or any(
                self._items(f"in_tree{suffix}")
            ):
                continue
            pairs = (item.split(":") for item in self._items(f"resources{suffix}"))
            amounts = tuple((name, int(amount)) for name, amount in pairs)
            if not suffix:
                parts += (Part("", (each,)) for each in amounts if each[0] in classes)
            elif all(name in classes for name, _ in amounts):
                parts.append(Part(suffix, amounts))
        return parts

    def without(self, parts: Collection[Part]) -> Self:
        taken = {
            f"{c}:{n}" for part in parts if not part.suffix for c, n in part.amounts
        }
        left = ",".join(item for item in self._items("resources") if item not in taken)
        suffixes = {part.suffix for part in parts if part.suffix or not left}
        gone = {f"{key}{suffix}" for key in _OF_ONE_PROVIDER for suffix in suffixes}
        return type(self)(
            tuple(
                (key, left if key == "resources" else value)
                for key, value in self.parameters
                if key not in gone
            )
        )

    def for_any_room(self) -> Self:
        """A flat query for the hosts that have anything free of its classes."""
        least = ",".join(f"{resource_class}:1" for resource_class in self.amounts)
        return type(self)(
            tuple((k, least if k == "resources" else v) for k, v in self.parameters)
        )

    def within(self, root: str) -> Self:
        """The query for one tree, without what would make Placement scan the cloud.

        The caller must check what is left out, with ``admits_traits`` and
        ``admits_members``.
        """
        left_out = {"root_required", "member_of", "in_tree"}
        left_out |= {f"required{suffix}" for suffix in self.suffixes}
        kept = [pair for pair in self.parameters if pair[0] not in left_out]
        return type(self)((*kept, *((f"in_tree{s}", root) for s in self.suffixes)))

    def admits_traits(
        self, root: str, candidate: Mapping[str, Any], summaries: Mapping[str, Any]
    ) -> bool:
        groups = {f"required{s}": candidate["mappings"][s] for s in self.suffixes}
        return not any(
            unmet(
                list(self._items(key)),
                {trait for each in providers for trait in summaries[each]["traits"]},
            )
            for key, providers in {"root_required": [root], **groups}.items()
        )

    @cached_property
    def suffixes(self) -> list[str]:
        """Of the request groups that ask for resources."""
        return [
            key.removeprefix("resources")
            for key, value in self.parameters
            if key.startswith("resources") and value
        ]

    def _memberships(self, suffix: str) -> list[tuple[frozenset[str], bool]]:
        return [
            (
                frozenset(value.lstrip("!").removeprefix("in:").split(",")),
                value[0] != "!",
            )
            for key, value in self.parameters
            if key == f"member_of{suffix}"
        ]

    def _items(self, name: str, any_suffix: bool = False) -> Iterator[str]:
        for key, value in self.parameters:
            if key == name or (any_suffix and key.startswith(name)):
                yield from filter(None, value.split(","))


def unmet(wanted: Sequence[str], traits: Collection[str]) -> list[str]:
    """The names of the required traits that are absent, and forbidden ones present."""
    return [
        each.lstrip("!")
        for each in wanted
        if (each.lstrip("!") in traits) == each.startswith("!")
    ]
