"""Servers on hosts, as plugins see them: as unknowns in a model, or as numbers."""

import abc
import copy
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self, TypeVar, cast

from nova_holistic.model.hosts import Host, Resource
from nova_holistic.model.problem import Kind, Option, Problem, Request

#: A number in a Placement; a number or a linear PuLP expression in a Model.
Amount = Any

Key = TypeVar("Key", bound=Hashable)


class Slot(NamedTuple):
    """Some servers of one kind, put on one host in one way."""

    kind: Kind
    option: Option
    servers: Amount

    @property
    def host(self) -> Host:
        return self.option.host


def slots_for(servers: Iterable[tuple[Kind, Option]]) -> list[Slot]:
    """Gather single servers into slots."""
    return [Slot(*place, count) for place, count in Counter(servers).items()]


class Layout(abc.ABC):
    """The servers that one decision adds.

    Amounts can be added, subtracted and multiplied by numbers. Anything else goes
    through the methods here, so that one formula serves models and placements.
    """

    problem: Problem
    #: The requests that this layout covers.
    requests: Sequence[Request]
    slots: Sequence[Slot]
    #: This layout plus the group members yet to come; itself if there are none.
    eventual: "Layout"

    @abc.abstractmethod
    def admitted(self, request: Request) -> Amount:
        """1 if the request is placed, else 0."""

    @abc.abstractmethod
    def chosen(self, choice: Hashable) -> Amount:
        """1 or 0, for a choice that goes with the hosts, such as a volume's pool."""

    @abc.abstractmethod
    def total(self, amounts: Iterable[Amount]) -> Amount:
        """The sum of the amounts."""

    @abc.abstractmethod
    def any(self, servers: Amount) -> Amount:
        """1 if a number of servers is above zero, else 0."""

    @abc.abstractmethod
    def rising(
        self, servers: Mapping[Key, Amount], price: Callable[[Key, int], float]
    ) -> Amount:
        """The sum, over keys, of ``price(key, 0) + ... + price(key, servers - 1)``.

        For each key, ``price`` must not fall as servers are added.
        """

    @property
    def views(self) -> Sequence[Self]:
        """This layout and, if it differs, the eventual one."""
        eventual = cast(Self, self.eventual)
        return (self,) if eventual is self else (self, eventual)

    def tally(self, amounts: Iterable[tuple[Key, Amount]]) -> dict[Key, Amount]:
        """Sum amounts by key."""
        terms = defaultdict(list)
        for key, amount in amounts:
            terms[key].append(amount)
        return {key: self.total(each) for key, each in terms.items()}

    def slots_of(self, kinds: Collection[Kind] | None) -> Sequence[Slot]:
        if kinds is None:
            return self.slots
        return [slot for slot in self.slots if slot.kind in kinds]

    def added(
        self, level: str, kinds: Collection[Kind] | None = None
    ) -> dict[str, Amount]:
        """Servers added to each domain. A domain that is absent gets none."""
        return self.tally(
            (slot.host.domain(level), slot.servers) for slot in self.slots_of(kinds)
        )

    def by_host(self) -> dict[Host, Amount]:
        """Servers added to each host. A host that is absent gets none."""
        return self.tally((slot.host, slot.servers) for slot in self.slots)

    def usage(self) -> dict[Resource, Amount]:
        """How much more of each resource is used."""
        return self.tally(
            (resource, amount * slot.servers)
            for slot in self.slots
            for resource, amount in slot.option.uses.items()
        )


class Placement(Layout):
    """A layout in plain numbers."""

    def __init__(
        self,
        problem: Problem,
        slots: Sequence[Slot],
        placed: Collection[Request],
        *,
        later: Sequence[Slot] = (),
        finished: bool = True,
        choices: frozenset[Hashable] = frozenset(),
    ) -> None:
        """``slots`` is for ``problem.requested``, and ``later`` for the others."""
        self.problem = problem
        self.requests = problem.requested
        self.slots = slots
        self.placed = placed
        self.choices = choices
        #: False while a search is part-way through a request.
        self.finished = finished
        self.eventual: Placement = self
        if len(problem.requests) > len(problem.requested):
            eventual = copy.copy(self)
            eventual.requests = problem.requests
            eventual.slots = [*slots, *later]
            self.eventual = eventual.eventual = eventual

    def admitted(self, request: Request) -> int:
        return int(request in self.placed)

    def chosen(self, choice: Hashable) -> int:
        return int(choice in self.choices)

    def total(self, amounts: Iterable[Amount]) -> Amount:
        return sum(amounts)

    def any(self, servers: Amount) -> int:
        return int(servers > 0)

    def rising(
        self, servers: Mapping[Key, Amount], price: Callable[[Key, int], float]
    ) -> float:
        return sum(price(key, nth) for key, n in servers.items() for nth in range(n))
