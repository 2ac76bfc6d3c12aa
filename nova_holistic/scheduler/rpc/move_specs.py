"""The RequestSpec that Nova's conductor would send to move a server."""

from typing import Any

from nova import objects
from nova.accelerator import cyborg
from nova.compute import utils as compute_utils
from nova.network import neutron
from nova.pci import request as pci_request
from nova.virt import hardware


def for_move(context: Any, instance: Any, cell: Any, flavor: Any = None) -> Any:
    """Takes the steps of ``LiveMigrationTask`` and of an evacuation, but saves nothing.

    The caller sets ``ignore_hosts``, and the host if there is one. A resize gives its
    new ``flavor``.
    """
    spec = objects.RequestSpec.get_by_instance_uuid(context, instance.uuid)
    if flavor:
        _resize(spec, flavor)
    spec.reset_forced_destinations()
    spec.ensure_project_and_user_id(instance)
    spec.ensure_network_information(instance)
    spec.requested_destination = objects.Destination(cell=cell)
    if "is_bfv" not in spec:
        spec.is_bfv = compute_utils.is_volume_backed_instance(
            instance.obj_context, instance
        )
    # Nova does not store these, and collects them again for each move.
    spec.requested_resources = []
    if instance.get_network_info().has_port_with_allocation():
        spec.requested_resources, spec.request_level_params = (
            neutron.API().get_requested_resource_for_instance(context, instance.uuid)
        )
    if profile := spec.flavor.extra_specs.get("accel:device_profile"):
        spec.requested_resources.extend(
            cyborg.get_device_profile_request_groups(context, profile)
        )
    spec.generate_request_groups_from_pci_requests()
    if spec.instance_group:
        spec.instance_group.hosts = []
    return spec


def _resize(spec: Any, flavor: Any) -> None:
    """The flavor's NUMA topology and PCI devices replace the old. Ports keep theirs."""
    old = spec.pci_requests.requests if spec.pci_requests else None
    spec.flavor = flavor
    spec.numa_topology = hardware.numa_get_constraints(flavor, spec.image)
    spec.pci_requests = pci_request.get_pci_requests_from_flavor(flavor)
    spec.pci_requests.requests += [
        each for each in old or () if each.source == each.NEUTRON_PORT
    ]
