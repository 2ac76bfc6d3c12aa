"""Every use of Nova's private names, bar the manager's own ``_schedule``."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import oslo_messaging
from nova import exception, objects
from nova.scheduler import manager
from oslo_serialization import jsonutils

_DATA = "nova_object.data"


class Candidates(NamedTuple):
    """Placement's answer, in the form that Nova hands to ``_schedule``."""

    by_provider: Mapping[str, list[dict[str, Any]]]
    summaries: Mapping[str, dict[str, Any]]
    version: str | None


class _Probe(manager.SchedulerManager):
    """Nova's scheduler, stopped once it has run the prefilters and asked Placement."""

    placement_client: Any = None

    def __init__(self, host_manager: Any, placement: Any) -> None:
        self.host_manager = host_manager
        self.placement_client = placement

    def _select_destinations(
        self, context: Any, spec: Any, uuids: Any, *found: Any
    ) -> Candidates:
        return Candidates(*found[:3])


def find_candidates(
    host_manager: Any, placement: Any, context: Any, spec: Any, *, unlimited: bool
) -> Candidates:
    """Ask Placement as Nova would. The prefilters leave their marks on a copy."""
    spec = spec.obj_clone()
    if unlimited:
        # Nova lifts [scheduler] max_placement_results for this hint.
        spec.scheduler_hints = {"different_host": [], **(spec.scheduler_hints or {})}
    try:
        found: Candidates = _Probe(host_manager, placement).select_destinations(
            context, spec_obj=spec, return_objects=True
        )
    except oslo_messaging.ExpectedException as wrapper:
        if not isinstance(wrapper.exc_info[1], exception.NoValidHost):
            raise
        return Candidates({}, {}, None)
    return found


def consume(host_state: Any, spec: Any, server: str) -> None:
    manager.SchedulerManager._consume_selected_host(host_state, spec, server)


def reload_aggregates(host_manager: Any) -> None:
    """Only while no request is served. The public update costs O(hosts) for each."""
    host_manager.aggs_by_id.clear()
    host_manager.host_aggregates_map.clear()
    host_manager._init_aggregates()


class StoredSpec(NamedTuple):
    """The parts of a saved RequestSpec that bear on the server's group."""

    #: Rises with each server created.
    serial: int
    hints: Mapping[str, list[str]]
    extra_specs: Mapping[str, str]
    #: Equal for servers that were asked for alike.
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
