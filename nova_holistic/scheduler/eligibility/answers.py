"""Answers ``POST /v1/eligible-hosts``."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from http import HTTPStatus
from typing import Any

from nova import exception, objects
from nova.network.model import NetworkInfo
from oslo_log import log as logging

from nova_holistic.model.networks import NetworkNeed, Nic
from nova_holistic.scheduler.candidates.prefilters import without_segments
from nova_holistic.scheduler.compat import bulk_reads
from nova_holistic.scheduler.eligibility import evacuation, kinds, segments
from nova_holistic.scheduler.eligibility.host_filters import SortedFilters, passing
from nova_holistic.scheduler.eligibility.nodes import ComputeNodes
from nova_holistic.scheduler.eligibility.providers import ProviderListings
from nova_holistic.scheduler.placement.client import PlacementFailed
from nova_holistic.scheduler.placement.query import Query
from nova_holistic.scheduler.rpc import move_specs, server_locations, specs
from nova_holistic.scheduler.worker import Worker
from nova_holistic.wire import RequestError

LOG = logging.getLogger(__name__)

#: One reply judges no more pairs of a kind and a node than this. That bounds the time
#: spent in filters, and keeps the reply within what a message queue accepts.
_MOST_PAIRS = 1_000_000
#: Seconds after which no further kind is begun. The API waits for 300.
_TIME_LIMIT = 60
_NO_SUCH_SERVER = "There is no such server in any cell."


@dataclass
class _Kind:
    id: str
    #: Builds the RequestSpec of the kind's first server or flavor.
    build_spec: Callable[[], Any]
    servers: list[str] = field(default_factory=list)
    #: Positions in the question's list of flavors.
    flavors: list[int] = field(default_factory=list)
    #: The ports of those flavors. A server's are read when its kind is judged.
    nics: Sequence[Nic] = ()
    spec: Any = None
    #: The UUIDs of the eligible nodes, by cell. None until the kind is judged.
    nodes: dict[str, set[str]] | None = None
    needs_dry_run: bool = False
    not_evacuable: str | None = None


class EligibilityQuestion:
    """One question. A server, flavor or kind that fails does not stop the others."""

    def __init__(self, worker: Worker, context: Any, has_segments: bool) -> None:
        """Without ``has_segments``, the answers leave routed networks aside."""
        self._worker, self._has_segments = worker, has_segments
        self._context = context.elevated()
        self._filters = SortedFilters(worker.host_manager.enabled_filters)
        self._keys = kinds.KindKeys(
            worker.host_manager,
            self._filters.has_out_of_tree,
            has_segments and bool(worker.networks.segment_hosts),
        )
        self._providers = ProviderListings(worker.placement, self._context)
        self._kinds: dict[str, _Kind] = {}
        self._left_out: list[dict[str, Any]] = []

    @cached_property
    def _nodes(self) -> ComputeNodes:
        return ComputeNodes(self._worker.host_manager, self._context)

    def answer(
        self, servers: Collection[str], flavors: Sequence[Mapping[str, Any]], limit: int
    ) -> dict[str, Any]:
        """Lists every kind, and gives the hosts of at most ``limit`` of them."""
        self._add_servers(servers)
        self._add_flavors(flavors)
        deadline, pairs = time.monotonic() + _TIME_LIMIT, 0
        for kind in list(self._kinds.values())[:limit]:
            with self._leaving_out_kind(kind):
                pairs += self._judge_by_profile(kind)
            if pairs >= _MOST_PAIRS or time.monotonic() > deadline:
                break
        if limit:
            self._judge_each_node()
            self._left_out += (
                {"cell": cell, "reason": "The cell does not answer."}
                for cell in self._nodes.silent_cells
            )
        return {
            "kinds": list(map(self._describe, self._kinds.values())),
            "capacities": self._capacities() if limit else [],
            "left_out": self._left_out,
        }

    def _add_servers(self, servers: Collection[str]) -> None:
        stored = bulk_reads.request_specs(self._context, servers)
        missing = dict.fromkeys(servers, _NO_SUCH_SERVER)
        by_cell = bulk_reads.servers_by_cell(self._context, servers)
        locator = self._worker.locator(self._context)
        for cell in objects.CellMappingList.get_all(self._context):
            if cell.is_cell0() or not (uuids := by_cell.get(cell.id)):
                continue
            if (rows := locator.read(cell, bulk_reads.attachments, uuids)) is None:
                missing |= dict.fromkeys(uuids, "The cell does not answer.")
                continue
            for row in rows:
                del missing[row.uuid]
                with self._leaving_out(servers=[row.uuid]):
                    self._add_server(row, stored.get(row.uuid), cell)
        self._left_out += ({"server": s, "reason": why} for s, why in missing.items())

    def _add_server(self, row: Any, spec: Mapping[str, Any] | None, cell: Any) -> None:
        if spec is None:
            raise exception.RequestSpecNotFound(instance_uuid=row.uuid)
        ports = NetworkInfo.hydrate(row.network_info)
        refusal = evacuation.refusal_for_attachments(ports, row.has_share)
        key = self._keys.of_move(spec, row, ports, refusal)
        kind = self._add(key, partial(self._spec_for_move, row.uuid, cell))
        kind.servers.append(row.uuid)
        kind.not_evacuable = refusal

    def _spec_for_move(self, server: str, cell: Any) -> Any:
        """Nova takes a millisecond or more for an Instance, so a kind loads one."""
        for instance in server_locations.instances(
            self._worker, self._context, [server], ["info_cache"]
        ):
            return move_specs.for_move(self._context, instance, cell)
        raise RequestError(HTTPStatus.NOT_FOUND, _NO_SUCH_SERVER)

    def _add_flavors(self, flavors: Sequence[Mapping[str, Any]]) -> None:
        for position, request in enumerate(flavors):
            with self._leaving_out(flavors=[position]):
                boot = specs.hypothetical(self._worker, self._context, request)
                spec, nics = boot.spec, boot.nics or ()
                kind = self._add(self._keys.of_boot(spec, nics), spec.obj_clone)
                kind.flavors.append(position)
                kind.nics = nics

    def _add(self, key: str, build_spec: Callable[[], Any]) -> _Kind:
        return self._kinds.setdefault(key, _Kind(key, build_spec))

    def _judge_by_profile(self, kind: _Kind) -> int:
        """Runs all but the filters that must see each node. Returns the node count."""
        spec = kind.spec = kind.build_spec()
        spec.instance_group = None
        spec.scheduler_hints = kinds.own_hints(spec.scheduler_hints)
        cells = self._nodes.answering_cells
        if kind.servers:
            kind.not_evacuable = kind.not_evacuable or evacuation.refusal_for_spec(spec)
        else:
            # A disabled cell takes no boots, but its servers may move within it.
            enabled = {cell.uuid for cell in self._worker.host_manager.enabled_cells}
            cells = [cell for cell in cells if cell in enabled]
        queries, needs = self._queries(spec), self._needs(kind)
        nodes, count = {}, 0
        for cell in cells:
            passed: set[str] = set()
            for profile in self._nodes.profiles(cell):
                count += len(profile.uuids)
                filters = self._filters.for_profile(profile.node)
                # A segment is an aggregate, so a profile's nodes are on the same ones.
                is_reached = all(each.reaches(profile.state.host) for each in needs)
                if is_reached and passing(filters, [profile.state], spec):
                    passed |= profile.uuids
            matches = (self._providers.matching(each, passed) for each in queries)
            nodes[cell] = set[str]().union(*matches)
        kind.nodes = nodes
        kind.needs_dry_run = bool(
            spec.numa_topology
            or (spec.pci_requests and spec.pci_requests.requests)
            or spec.requested_resources
            or not all(map(self._providers.is_exact, queries))
        )
        return count

    def _queries(self, spec: Any) -> list[Query]:
        """They leave out segments, whether or not Nova's prefilter for those is on."""
        with contextlib.ExitStack() as stack:
            if "requested_networks" in spec:
                stack.enter_context(without_segments(self._context, spec))
            try:
                return self._worker.queries(self._context, spec)
            except exception.NoValidHost:
                # A prefilter has refused the request outright.
                return []

    def _needs(self, kind: _Kind) -> list[NetworkNeed]:
        if not self._has_segments:
            return []
        nics = None if kind.servers else kind.nics
        return segments.needs(self._worker.networks, kind.spec, nics)

    def _judge_each_node(self) -> None:
        """Each page of HostStates is read once, for all the kinds that need it."""
        for cell in self._nodes.answering_cells:
            pending = [
                (kind, kind.nodes[cell], filters)
                for kind in self._kinds.values()
                if kind.nodes and cell in kind.nodes
                if (filters := self._filters.for_each_node(kind.spec))
            ]
            uuids = sorted(set[str]().union(*(nodes for _, nodes, _ in pending)))
            unread = set(uuids)
            for page in self._nodes.states(cell, uuids):
                unread.difference_update(state.uuid for state in page)
                for kind, nodes, filters in pending:
                    if kind.id not in self._kinds:
                        continue
                    states = [state for state in page if state.uuid in nodes]
                    nodes.difference_update(state.uuid for state in states)
                    with self._leaving_out_kind(kind):
                        nodes.update(
                            s.uuid for s in passing(filters, states, kind.spec)
                        )
            for _, nodes, _ in pending:
                nodes -= unread

    def _describe(self, kind: _Kind) -> dict[str, Any]:
        described = {"id": kind.id, "servers": kind.servers, "flavors": kind.flavors}
        if kind.not_evacuable:
            described["not_evacuable"] = kind.not_evacuable
        if kind.nodes is None:
            return described
        hosts = self._nodes.describe(frozenset[str]().union(*kind.nodes.values()))
        return described | hosts | {"needs_dry_run": kind.needs_dry_run}

    def _capacities(self) -> list[dict[str, Any]]:
        hosts: dict[tuple[int | None, int | None], list[str]] = defaultdict(list)
        for cell in self._nodes.answering_cells if self._filters.has_capacities else ():
            for profile in self._nodes.profiles(cell):
                instances = self._filters.capacity(profile.state, "num_instances")
                io_ops = self._filters.capacity(profile.state, "num_io_ops")
                hosts[instances, io_ops] += (
                    self._nodes.names[n] for n in profile.uuids
                )
        return [
            {"max_instances": instances, "max_io_ops": io_ops, "hosts": sorted(names)}
            for (instances, io_ops), names in hosts.items()
        ]

    @contextlib.contextmanager
    def _leaving_out_kind(self, kind: _Kind) -> Iterator[None]:
        has_failed = True
        with self._leaving_out(kind.servers, kind.flavors):
            yield
            has_failed = False
        if has_failed:
            del self._kinds[kind.id]

    @contextlib.contextmanager
    def _leaving_out(
        self, servers: Sequence[str] = (), flavors: Sequence[int] = ()
    ) -> Iterator[None]:
        """Reports an error in the block as the reason why these have no answer."""
        try:
            yield
        except PlacementFailed:
            raise RequestError(
                HTTPStatus.SERVICE_UNAVAILABLE, "Placement does not answer. Try again."
            ) from None
        except Exception as error:
            # A filter or a stored spec can raise anything.
            if isinstance(error, RequestError | exception.NovaException):
                reason = str(error)
            else:
                LOG.exception("Cannot find the eligible hosts")
                reason = f"{type(error).__name__}: {error}"
            self._left_out += ({"server": each, "reason": reason} for each in servers)
            self._left_out += ({"flavor": each, "reason": reason} for each in flavors)
