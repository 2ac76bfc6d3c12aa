"""The ports that offer a cloud file's hosts to the scheduling cycle."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import numpy as np

from nova_holistic.decision.ports import CandidateSource, Demand
from nova_holistic.decision.request import Operation
from nova_holistic.model.groups import Group, Occupancy
from nova_holistic.model.hosts import HOST, Host, Inventory, Resource
from nova_holistic.model.plan import Plan
from nova_holistic.model.problem import Kind, Option, Trial
from nova_holistic.model.settings import DEFAULTS
from nova_holistic.shortlist.arrays import HostEstimates, Integers, Mask
from nova_holistic.shortlist.rule_masks import RuleMasks
from nova_holistic.shortlist.selection import Shortlist
from nova_holistic.snapshot.cloud import Server
from nova_holistic.snapshot.cloud_state import SnapshotRequest
from nova_holistic.snapshot.state import SnapshotState

#: Up to this many hosts, the solver sees them all, as it does in the scheduler.
_SMALL_CLOUD = 250
#: By how much a shortlist grows when the solver cannot use it.
_WIDENING = 8


def passing_hosts(state: SnapshotState, server: Server) -> Mask:
    """The hosts that Nova and Neutron allow the server, room and addresses aside."""
    return _candidates(state, server) & state.segments.reach(server)


def _candidates(state: SnapshotState, server: Server) -> Mask:
    """The hosts that Placement and Nova's filters allow the server, room aside.

    Nova moves a server only to another host of the same cell. Segments are left to the
    cycle, so that it can name them as the cause of a refusal.
    """
    row, inventory = state.row.get(server), state.inventory
    cell = None if row is None else state.nodes[row].cell
    mask = inventory.passes_filters(server, cell)
    if row is None:
        mask &= inventory.takes_boots
    for hosts, inside in _named_hosts(state, server):
        mask &= inventory.domains(HOST).hosts_in(hosts) == inside
    return mask


def _passes(state: SnapshotState, server: Server, row: int) -> bool:
    """``_candidates`` for one host, at a cost that does not grow with the cloud."""
    node = state.nodes[row]
    return (
        state.inventory.host_passes_filters(server, row)
        and (
            state.node_of(server).cell == node.cell
            if server.host
            else not node.cell_disabled
        )
        and all(
            (node.name in hosts) == inside
            for hosts, inside in _named_hosts(state, server)
        )
    )


def _named_hosts(
    state: SnapshotState, server: Server
) -> Iterable[tuple[list[str], bool]]:
    """Lists of hosts, each with whether the server must go to one of them."""
    if server.host:
        yield [server.host], False
    for hint in state.host_hints(server):
        yield [each.host for each in hint.targets if each.host], hint.inside


class _SnapshotCandidates(CandidateSource[SnapshotRequest]):
    def __init__(self, state: SnapshotState) -> None:
        self._state, self._inventory = state, state.inventory
        #: By the key of each kind.
        self._entries: dict[str, Server] = {}
        self._offers: dict[str, Sequence[Option]] = {}

    def add(
        self, key: str, request: SnapshotRequest, servers: Sequence[str]
    ) -> Collection[str]:
        self._entries[key] = request.entry
        return self._inventory.domains(HOST).by_name

    def inventories(self) -> Mapping[Resource, Inventory]:
        options = (option for each in self._offers.values() for option in each)
        return {r: self._inventory.inventory(r) for o in options for r in o.uses}

    def physical(self, resource: Resource) -> float:
        return self._inventory.physical(resource)

    def new_trial(self) -> Trial:
        return _IoOpsTrial(self._state)


class _IoOpsTrial(Trial):
    """Nova's IoOpsFilter, which limits the servers that a host builds at one time."""

    def __init__(self, state: SnapshotState) -> None:
        self._state, self._building = state, Counter[Host]()

    def admit(self, kind: Kind, option: Option) -> bool:
        node = self._state.nodes[self._state.inventory.row_of[option.host.node]]
        if node.max_io_ops is not None and (
            self._building[option.host] >= node.max_io_ops
        ):
            return False
        self._building[option.host] += 1
        return True


class RequestedHosts(_SnapshotCandidates):
    """Offers some given hosts to the first kind. Later kinds only look ahead."""

    def __init__(self, state: SnapshotState, rows: Iterable[int]) -> None:
        super().__init__(state)
        self._rows = rows

    def offer(self, kind: Kind, competitors: int) -> Kind:
        if self._offers:
            return kind
        server = self._entries[kind.key]
        rows = (row for row in self._rows if _passes(self._state, server, row))
        self._offers[kind.key] = options = self._inventory.options(server, rows)
        return dataclasses.replace(kind, options=options)


class ShortlistedHosts(_SnapshotCandidates):
    """Offers the best few hosts of the cloud, and more if the solver refuses."""

    def __init__(self, state: SnapshotState, operation: Operation) -> None:
        super().__init__(state)
        self._operation = operation
        self._counts: dict[str, int] = {}
        self._estimates: dict[str, HostEstimates] = {}
        self._masks: dict[str, RuleMasks] = {}
        #: What each kind's latest offer was made for.
        self._offered_for: dict[str, object] = {}
        self._groups: list[Group | None] = []

    def begin(self, demand: Demand) -> None:
        self._demand, hosts = demand, len(self._state.nodes)
        # Where only the weighers choose, the shortlist is sure to have their best.
        is_plain = not (demand.groups or demand.has_policies)
        # A failure has hundreds of evacuations, and any host that fits will do.
        is_plain |= self._operation is Operation.EVACUATION
        is_plain &= self._state.settings.costs == DEFAULTS.costs
        self._first_width = 1 if is_plain or hosts > _SMALL_CLOUD else _SMALL_CLOUD
        self._width = self._first_width

    def prepare(self, kinds: Sequence[Kind]) -> None:
        # A rule that has given way allows many more hosts. At the width that showed
        # the refusal, the model would take seconds to solve.
        if (groups := [kind.group for kind in kinds]) != self._groups:
            self._groups, self._width = groups, self._first_width

    def add(
        self, key: str, request: SnapshotRequest, servers: Sequence[str]
    ) -> Collection[str]:
        estimates = self._inventory.estimates(request.entry)
        room = estimates.room * _candidates(self._state, request.entry)
        self._estimates[key] = estimates._replace(room=room)
        self._counts[key] = len(servers)
        return super().add(key, request, servers)

    def offer(self, kind: Kind, competitors: int) -> Kind:
        key, inventory = kind.key, self._inventory
        rules = (kind.group, kind.bindings, kind.networks, kind.partitions)
        wanted = (*rules, competitors, self._width)
        if self._offered_for.get(key) == wanted:
            return kind
        self._offered_for[key] = wanted
        server, estimates = self._entries[key], self._estimates[key]
        rows = self._rows(kind, competitors)
        self._offers[key] = options = inventory.options(server, rows)
        preference = inventory.preference(server, estimates.score, rows)
        return dataclasses.replace(kind, options=options, preference=preference)

    def room(self, kind: Kind, competitors: int) -> tuple[RuleMasks, Integers]:
        return self._masks[kind.key], self._estimates[kind.key].room

    def _rows(self, kind: Kind, competitors: int) -> list[int]:
        estimates = self._estimates[kind.key]
        self._masks[kind.key] = masks = RuleMasks(
            kind,
            competitors,
            competitors - self._counts[kind.key],
            self._inventory.domains,
            self._state.settings,
            lambda project, at: Occupancy(self._demand.project_servers(project), at),
            has_unseen_members=self._demand.has_unseen_members,
        )
        if self._is_complete:
            return list(map(int, np.flatnonzero(estimates.room)))
        shortlist = Shortlist(estimates, masks, competitors, self._width)
        listed = [shortlist.hosts()]
        if self._width > 1:
            listed.append(shortlist.forbidden_hosts())
        return list(map(int, np.unique(np.concatenate(listed))))

    @property
    def _is_complete(self) -> bool:
        return self._width >= len(self._state.nodes)

    def widen(
        self, plan: Plan, kinds: Sequence[Kind], leads: Callable[[], list[str] | None]
    ) -> bool:
        placed = Counter[str]()
        for request in plan.placed:
            placed[request.kind.key] += request.count
        # The first shortlist has no host that a rule forbids, and so cannot show which
        # rule is to blame.
        may_gain = any(
            self._width == 1
            or self._masks[key].max_placeable(self._estimates[key].room) > placed[key]
            for key in {request.kind.key for request in plan.refused}
        )
        if self._is_complete or not (may_gain or leads() is not None):
            return False
        self._width *= _WIDENING
        return True
