"""The request behind a question, as Nova would hand it to the scheduler."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from nova import exception, objects
from nova.pci import request as pci_request
from nova.virt import hardware
from oslo_config import cfg
from oslo_utils import uuidutils

from nova_holistic.decision.admission import FORBIDDEN
from nova_holistic.decision.outcome import Refused
from nova_holistic.decision.request import Operation
from nova_holistic.model.hosts import ZONE
from nova_holistic.model.networks import Nic
from nova_holistic.model.typos import quote_input
from nova_holistic.scheduler.request import NovaRequest
from nova_holistic.scheduler.rpc import groups, move_specs
from nova_holistic.scheduler.state.topology import AggregateTopology
from nova_holistic.scheduler.worker import Worker
from nova_holistic.store import refused_nics
from nova_holistic.wire import RequestError

_BAD = HTTPStatus.BAD_REQUEST


def hypothetical(
    worker: Worker, context: Any, request: Mapping[str, Any]
) -> NovaRequest:
    servers = _made_up(int(request.get("count", 1)))
    hints = {
        key: [value] if isinstance(value, str) else value
        for key, value in request.get("hints", {}).items()
        # As Nova's API does. These are its own.
        if not key.startswith("_nova")
    }
    group = _group(context, request, hints.get("group", []))
    zone = request.get("availability_zone", cfg.CONF.default_schedule_zone)
    if zone and zone not in AggregateTopology(worker.host_manager, ()).names(ZONE):
        raise RequestError(_BAD, f"There is no availability zone {quote_input(zone)}.")
    flavor = _flavor(context, request["flavor"])
    owner = group.project_id if "group" in hints else context.project_id
    try:
        properties = request.get("image_properties", {})
        disk_format = properties.get("disk_format", "raw")
        image = objects.ImageMeta.from_dict(
            {"properties": properties, "disk_format": disk_format}
        )
        if "image_id" in request:
            image.id = request["image_id"].lower()
        numa_policy = hardware.get_pci_numa_policy_constraint(flavor, image)
        spec = objects.RequestSpec.from_components(
            context,
            servers[0],
            image,
            flavor,
            hardware.numa_get_constraints(flavor, image),
            pci_request.get_pci_requests_from_flavor(flavor, numa_policy),
            {},
            group,
            zone,
            project_id=request.get("project_id") or owner,
            user_id=request.get("user_id"),
        )
    except (exception.Invalid, exception.Forbidden, ValueError) as error:
        raise RequestError(
            _BAD, f"The flavor and image cannot be used: {error}"
        ) from None
    spec.scheduler_hints, spec.num_instances = hints, len(servers)
    spec.is_bfv = request.get("boot_from_volume", False)
    is_group_new = "group" not in hints
    nics = tuple(Nic(each.lower()) for each in request.get("networks", ()))
    return NovaRequest.of(
        context, spec, servers, worker.settings, is_group_new=is_group_new, nics=nics
    )


def of_failed_boot(worker: Worker, context: Any, instance: Any) -> NovaRequest:
    """A failed boot, with all the servers that it asked for."""
    server = instance.uuid
    spec = objects.RequestSpec.get_by_instance_uuid(context.elevated(), server)
    spec.reset_forced_destinations()
    # Nova stores none of these, and makes them again for each request.
    spec.requested_resources = []
    spec.generate_request_groups_from_pci_requests()
    if spec.instance_group:
        spec.instance_group.hosts = []
    # A server that got past cell0 failed in its build, by itself.
    is_in_cell0 = worker.locator(context).cells_of([server])[server].is_cell0()
    servers = _made_up(spec.num_instances if is_in_cell0 else 1)
    nics: tuple[Nic, ...] = ()
    if worker.networks.segment_hosts:
        nics = refused_nics.of_server(worker.store, server)
    request = NovaRequest.of(context, spec, servers, worker.settings, nics=nics)
    # The roles of its maker are not on record, so policy's refusal is taken as it was.
    fault = instance.fault.message if instance.fault else ""
    _, forbidden, hint = fault.partition(FORBIDDEN)
    if forbidden:
        request.outcome = Refused(forbidden + hint)
    return request


def of_move(
    worker: Worker,
    context: Any,
    instance: Any,
    host: str | None = None,
    flavor: Any = None,
) -> NovaRequest:
    """A move or an unshelve: to the named host, or else to any. A flavor resizes."""
    locator, server = worker.locator(context), instance.uuid
    cell = locator.cells_of([server])[server]
    spec = move_specs.for_move(context.elevated(), instance, cell, flavor)
    may_stay = not instance.host or (flavor and cfg.CONF.allow_resize_to_same_host)
    spec.ignore_hosts = [] if may_stay else [instance.host]
    if host:
        spec.requested_destination.host = host
        spec.requested_destination.node = None
    is_stranded = instance.host and not locator.is_up(instance.host)
    operation = Operation.EVACUATION if is_stranded else Operation.MOVE
    return NovaRequest.of(
        context, spec, [server], worker.settings, operation, source=instance.host
    )


def _made_up(count: int) -> list[str]:
    return [uuidutils.generate_uuid() for _ in range(count)]


def _flavor(context: Any, reference: str) -> Any:
    for read in (objects.Flavor.get_by_flavor_id, objects.Flavor.get_by_name):
        try:
            return read(context, reference)
        except exception.FlavorNotFound:
            continue
    raise RequestError(_BAD, f"There is no flavor {quote_input(reference)}.")


def _group(context: Any, request: Mapping[str, Any], named: list[str]) -> Any:
    policy, most = request.get("policy"), request.get("max_server_per_host")
    if len(named) + bool(policy) > 1:
        raise RequestError(_BAD, "Give one group, or else a policy for a new one.")
    if most and policy != "anti-affinity":
        raise RequestError(_BAD, "max_server_per_host needs the policy anti-affinity.")
    if named:
        group = groups.read(context, named[0], _BAD)
    elif policy:
        rules = {"max_server_per_host": str(int(most))} if most else {}
        group = objects.InstanceGroup(
            uuid=uuidutils.generate_uuid(), policy=policy, _rules=rules, members=[]
        )
    else:
        return None
    group.hosts = []
    return group
