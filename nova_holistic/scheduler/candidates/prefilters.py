"""Running Nova's prefilters, to learn what Nova would ask of Placement."""

import contextlib
from collections.abc import Iterator
from typing import Any

import os_traits
from nova import context as nova_context
from nova import exception, objects
from nova.scheduler import request_filter, utils
from oslo_config import cfg
from oslo_log import log as logging

from nova_holistic.scheduler.compat import aggregate_metadata
from nova_holistic.scheduler.placement.query import Query

CONF = cfg.CONF
LOG = logging.getLogger(__name__)

#: Each of these loads all the hosts of the aggregates that it finds.
_BY_AGGREGATE = (
    request_filter.require_tenant_aggregate,
    request_filter.map_az_to_placement_aggregate,
    request_filter.isolate_aggregates,
)
#: This one scans the services of every cell. It is new in Nova 34.
_BY_OWNER = getattr(request_filter, "owner_nova_filter", None)


class Prefilters:
    """Runs Nova's own, and stands in for those whose cost grows with the cloud."""

    def __init__(self) -> None:
        #: The oldest service version of any compute, or 0 if none is known.
        self._compute_version = 0

    def refresh(self) -> None:
        """Scan the services, so that no request has to."""
        if not _BY_OWNER:
            return
        self._compute_version = objects.service.get_minimum_version_all_cells(
            nova_context.get_admin_context(), ["nova-compute"]
        )

    def queries(self, host_manager: Any, context: Any, spec: Any) -> list[Query]:
        """The query, and then any fallback. The prefilters mark the spec."""
        if utils.request_is_rebuild(spec):
            return []
        try:
            self._run(context, spec)
        except exception.RequestFilterFailed as error:
            raise exception.NoValidHost(reason=error.message) from None
        asked = [utils.resources_from_request_spec(context, spec, host_manager)]
        if (
            asked[0].cpu_pinning_requested
            and not CONF.workarounds.disable_fallback_pcpu_query
        ):
            asked.append(
                utils.resources_from_request_spec(
                    context, spec, host_manager, enable_pinning_translate=False
                )
            )
        return [Query.parse(each.to_querystring()) for each in asked]

    def _run(self, context: Any, spec: Any) -> None:
        _filter_by_aggregate(context, spec)
        for prefilter in request_filter.ALL_REQUEST_FILTERS:
            if prefilter is _BY_OWNER:
                self._filter_by_owner(spec)
            elif prefilter not in _BY_AGGREGATE:
                prefilter(context, spec)

    def _filter_by_owner(self, spec: Any) -> None:
        """Nova requires OWNER_NOVA once every compute is new enough to report it."""
        if os_traits.OWNER_NOVA in spec.root_required:
            return
        # A new cloud's first compute may have started since the last scan.
        if not self._compute_version:
            self.refresh()
        if self._compute_version < request_filter.MIN_COMPUTE_VERSION_OWNER_TRAIT:
            return
        spec.root_required.add(os_traits.OWNER_NOVA)
        for group in _device_groups(spec):
            group.required_traits.add(os_traits.OWNER_NOVA)


@contextlib.contextmanager
def without_segments(context: Any, spec: Any) -> Iterator[None]:
    """Nova would list a routed network's subnets, and ask Placement about each one."""
    # This is the only other prefilter that reads the networks.
    request_filter.remote_managed_ports_filter(context, spec)
    networks = spec.requested_networks
    spec.requested_networks = objects.NetworkRequestList(objects=[])
    try:
        yield
    finally:
        spec.requested_networks = networks


def _filter_by_aggregate(context: Any, spec: Any) -> None:
    options, project, traits = CONF.scheduler, None, None
    if options.limit_tenants_to_placement_aggregate:
        project = spec.project_id
    if options.enable_isolated_aggregate_filtering:
        traits = utils.ResourceRequest.from_request_spec(spec).all_required_traits
    zone = spec.availability_zone or None
    found = aggregate_metadata.find(context, project, zone, traits)
    if (
        options.limit_tenants_to_placement_aggregate
        and options.placement_aggregate_required_for_tenants
        and not found.of_project
    ):
        LOG.warning("Tenant %s has no available aggregates", project)
        raise exception.RequestFilterFailed(reason="No hosts available for tenant")
    for aggregates in filter(None, (found.of_project, found.of_zone)):
        _destination(spec).require_aggregates(sorted(aggregates))
    if found.isolated:
        _destination(spec).append_forbidden_aggregates(found.isolated)


def _destination(spec: Any) -> Any:
    if not ("requested_destination" in spec and spec.requested_destination):
        spec.requested_destination = objects.Destination()
    return spec.requested_destination


def _device_groups(spec: Any) -> list[Any]:
    """The request groups for a flavor's PCI devices, under ``pci_in_placement``."""
    if "pci_requests" not in spec or not spec.pci_requests:
        return []
    requests = {
        request.request_id
        for request in spec.pci_requests.requests or ()
        if request.source != objects.InstancePCIRequest.NEUTRON_PORT
    }
    # Each is named after its request, with the device's number.
    return [
        group
        for group in spec.requested_resources or ()
        if group.requester_id and group.requester_id.rsplit("-", 1)[0] in requests
    ]
