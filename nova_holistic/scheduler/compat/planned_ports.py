"""Nova's own reading of a boot's ports, for ports that do not exist yet."""

from typing import Any, NamedTuple

from nova import objects
from nova.network import neutron
from oslo_utils import uuidutils


class _PortInfo(NamedTuple):
    """What Nova's ``_get_port_vnic_info`` returns."""

    vnic_type: str
    trusted: bool | None
    network_id: str
    resource_request: Any
    numa_policy: str | None = None
    device_profile: str | None = None


class PlannedPortsAPI(neutron.API):
    """Its ``create_resource_requests`` also takes the ports that were planned on it."""

    def __init__(self) -> None:
        super().__init__()
        self._ports: dict[str, _PortInfo] = {}
        #: Each network's physical network, and whether it is tunnelled.
        self._networks: dict[str, tuple[str | None, bool]] = {}

    def plan_network(self, physical_network: str | None) -> str:
        """Return a made-up id."""
        key: str = uuidutils.generate_uuid()
        self._networks[key] = physical_network, False
        return key

    def plan_port(self, network: str, vnic_type: str, resource_request: Any) -> Any:
        """Return the NetworkRequest of a boot with such a port."""
        key = uuidutils.generate_uuid()
        self._ports[key] = _PortInfo(vnic_type, None, network, resource_request)
        return objects.NetworkRequest(port_id=key)

    def _get_port_vnic_info(self, context: Any, client: Any, port_id: str) -> Any:
        planned = self._ports.get(port_id)
        return planned or super()._get_port_vnic_info(context, client, port_id)

    def _get_physnet_tunneled_info(self, context: Any, client: Any, key: str) -> Any:
        if key not in self._networks:
            found = super()._get_physnet_tunneled_info(context, client, key)
            self._networks[key] = found
        return self._networks[key]
