"""Nova's private names, except those of ``planned_ports`` and ``_schedule``."""

import abc
import contextlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from nova import objects
from nova.limit import placement as unified_limits
from nova.network import neutron
from nova.scheduler import host_manager as nova_hosts
from nova.scheduler import manager
from oslo_serialization import jsonutils

from nova_holistic.scheduler.host_state import LazyHostState

_DATA = "nova_object.data"


class Candidates(NamedTuple):
    """Placement's answer, in the form that Nova hands to ``_schedule``."""

    by_provider: Mapping[str, list[dict[str, Any]]]
    summaries: Mapping[str, dict[str, Any]]
    version: str | None


class _Notifier(manager.SchedulerManager):
    """Nova's scheduler, reduced to the notifications around a decision."""

    def __init__(self, notifier: Any, schedule: Callable[[], Any]) -> None:
        self.notifier = notifier
        self._decide = schedule

    def _schedule(self, *_: Any, **__: Any) -> Any:
        return self._decide()


def schedule_and_notify(
    notifier: Any, context: Any, spec: Any, servers: Any, schedule: Callable[[], Any]
) -> Any:
    """Call ``schedule`` between Nova's start and end notifications."""
    return _Notifier(notifier, schedule)._select_destinations(
        context, spec, servers, None, None
    )


def as_objects(context: Any, object_class: Any, rows: Sequence[Any]) -> list[Any]:
    """Nova's objects for some rows, as its own reads would make them."""
    return [object_class._from_db_object(context, object_class(), row) for row in rows]


def consume(host_state: Any, spec: Any, server: str) -> None:
    manager.SchedulerManager._consume_selected_host(host_state, spec, server)


def available_networks(context: Any, project: str, auto_allocate: bool) -> list[str]:
    """Those that Nova chooses from, for a server that names no network."""
    find = neutron.API()._get_available_networks
    return [each["id"] for each in find(context, project, auto_allocate=auto_allocate)]


def limits_enforcer(context: Any, project: str) -> Any:
    """oslo.limit's Enforcer, which counts usage as Nova does."""
    return unified_limits._get_enforcer(context, project)


class HookedHostManager(nova_hosts.HostManager, abc.ABC):
    """Nova's HostManager, with public hooks where it would read the whole cloud."""

    @abc.abstractmethod
    def load_aggregates(self) -> None: ...

    @abc.abstractmethod
    def read_nodes(
        self, context: Any, cells: Sequence[Any], uuids: Sequence[str]
    ) -> Any: ...

    def host_state_cls(self, host: str, node: str, cell: str, **_: Any) -> Any:
        return LazyHostState(host, node, cell)

    def _init_aggregates(self) -> None:
        self.load_aggregates()

    def _init_instance_info(self, computes_by_cell: Any = None) -> None:
        """Skipped. Nova would load every instance, but use none until hosts report."""

    def _get_computes_for_cells(
        self, context: Any, cells: Any, compute_uuids: Any
    ) -> Any:
        if compute_uuids is not None:
            return self.read_nodes(context, cells, compute_uuids)
        return super()._get_computes_for_cells(context, cells, compute_uuids)

    def _get_instance_info(self, context: Any, compute: Any) -> Any:
        return {}


@contextlib.contextmanager
def host_manager_class(substitute: type) -> Iterator[None]:
    """Make Nova's scheduler create this class in place of its HostManager.

    Nova hard-codes the class, and an instance starts loading as soon as it is made.
    """
    original, nova_hosts.HostManager = nova_hosts.HostManager, substitute
    try:
        yield
    finally:
        nova_hosts.HostManager = original


class StoredSpec(NamedTuple):
    """The parts of a saved RequestSpec that bear on the server's group."""

    #: Rises with each server created.
    serial: int
    hints: Mapping[str, list[str]]
    extra_specs: Mapping[str, str]
    #: Equal for servers with the same flavor, image, hints, zone and kind of root disk.
    likeness: str
    is_forced: bool


def stored_specs(context: Any, servers: Collection[str]) -> dict[str, StoredSpec]:
    # The public call reloads the whole group once for each of its members.
    rows = objects.RequestSpec._get_by_instance_uuids_from_db(context, list(servers))
    specs = {}
    for row in rows:
        spec = jsonutils.loads(row["spec"])[_DATA]
        flavor = spec["flavor"][_DATA]
        image = (spec.get("image") or {}).get(_DATA, {})
        hints = spec.get("scheduler_hints") or {}
        likeness = [flavor.get("flavorid"), image.get("id"), hints]
        likeness += [spec.get("availability_zone"), spec.get("is_bfv")]
        specs[row["instance_uuid"]] = StoredSpec(
            serial=row["id"],
            hints=hints,
            extra_specs=flavor.get("extra_specs") or {},
            likeness=jsonutils.dumps(likeness, sort_keys=True),
            is_forced=bool(spec.get("force_hosts") or spec.get("force_nodes")),
        )
    return specs
