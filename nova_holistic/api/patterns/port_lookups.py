"""Finding the ports, networks, subnets and QoS policies that a pattern names."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from typing import Any

from oslo_utils import uuidutils

from nova_holistic.api.patterns.cloud import UserCloud
from nova_holistic.model import neutron
from nova_holistic.model.text import quoted
from nova_holistic.patterns.pattern import FixedIp, NamedResource, Pattern, Port, Role

Entry = Mapping[str, Any]
#: Picks the entry that has a name or an id, or raises an error that says what it is.
Chooser = Callable[[str, NamedResource, list[Entry]], Entry]

_COLLECTIONS = {
    "network": "networks",
    "subnet": "subnets",
    "port": "ports",
    "QoS policy": "qos/policies",
}


class PortLookups:
    """Uses the user's token, so the scheduler gets only ids that the user may see.

    The scheduler itself reads what Neutron hides from tenants, such as segments.
    """

    def __init__(self, cloud: UserCloud, pattern: Pattern, choose: Chooser) -> None:
        self._cloud, self._fault, self._choose = cloud, pattern.fault, choose
        self._listed = cache(self._list)

    def of(self, role: Role) -> list[dict[str, Any]]:
        """Return an entry for each of the role's ports, or for the one Nova would add.

        An entry has ``port``, or else the keys that ``_new_port`` gives.
        """
        if not role.ports and role.allocate_network == "auto":
            if len(self._usable_networks) > 1:
                cause = "the project can use several networks, so give its networks"
                raise self._fault(role.key_path, cause)
            return list(map(_new_port, self._usable_networks))
        return list(map(self._port, role.ports))

    def left_in_quota(self) -> int | None:
        """How many more ports the project may create. None if it has no limit."""
        project = self._cloud.get_session().get_project_id()
        quota = self._cloud.network.get(f"/v2.0/quotas/{project}")["quota"]
        most: int = quota.get("port", -1)
        if most < 0:
            return None
        return most - len(self._list("ports", tenant_id=project, fields="id"))

    def _port(self, port: Port) -> dict[str, Any]:
        if port.existing:
            found = self._find("port", port.existing)
            if found["device_id"]:
                raise self._fault(port.existing.key_path, "the port is in use")
            return {"port": found["id"]}
        network = self._find("network", port.network)["id"] if port.network else None
        subnets, needs_address = [], port.fixed_ips is None
        for asked in port.fixed_ips or ():
            subnet = self._subnet(port, asked, network)
            network = subnet["network_id"]
            subnets.append(subnet["id"])
            needs_address |= not asked.address or neutron.is_in_allocation_pool(
                asked.address, subnet
            )
        policy = None
        if isinstance(port.qos_policy, NamedResource):
            policy = self._find("QoS policy", port.qos_policy)["id"]
        return _new_port(network, subnets, needs_address, policy)

    def _subnet(self, port: Port, asked: FixedIp, network: str | None) -> Entry:
        """The subnet that is named, or else the one that contains the address."""
        if asked.subnet:
            subnets = [self._find("subnet", asked.subnet)]
            if network not in (None, subnets[0]["network_id"]):
                cause = "the subnet is on another network"
                raise self._fault(asked.subnet.key_path, cause)
            if not asked.address:
                return subnets[0]
        else:
            subnets = self._listed("subnets", network_id=network) if network else []
        address = asked.address or ""
        try:
            subnet = neutron.subnet_of_address(address, subnets)
        except ValueError:
            cause = f"{quoted(address)} is not an IP address"
            raise self._fault(port.key_path, cause) from None
        if not subnet:
            where = "the subnet" if asked.subnet else "any subnet of the network"
            raise self._fault(port.key_path, f"{address} is not in {where}")
        return subnet

    @cached_property
    def _usable_networks(self) -> set[str]:
        """Those that Nova picks from. It refuses a boot if there are several."""
        project = self._cloud.get_session().get_project_id()
        own = {"tenant_id": project, "shared": False, "admin_state_up": True}
        return {
            each["id"]
            for query in (own, {"shared": True})
            for each in self._listed("networks", **query)
        }

    def _find(self, what: str, named: NamedResource) -> Entry:
        key = "id" if uuidutils.is_uuid_like(named.name) else "name"
        entries = self._listed(_COLLECTIONS[what], **{key: named.name})
        return self._choose(what, named, entries)

    def _list(self, collection: str, **query: Any) -> list[Entry]:
        found = self._cloud.network.get(f"/v2.0/{collection}", **query)
        return list(found[collection.rpartition("/")[2]])


def _new_port(
    network: str | None,
    subnets: Sequence[str] = (),
    needs_address: bool = True,
    qos_policy: str | None = None,
) -> dict[str, Any]:
    """``network`` is None if the template creates it."""
    return {
        "network": network,
        "subnets": list(subnets),
        "needs_address": needs_address,
        "qos_policy": qos_policy,
    }
