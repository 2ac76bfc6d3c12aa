"""Checking the ports of a pattern's roles, and rendering them for Heat."""

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

from oslo_utils import uuidutils

from nova_holistic.files.values import Invalid
from nova_holistic.patterns.pattern import NamedResource, Pattern, Port, Role


class RenderedPorts(NamedTuple):
    #: Properties of the OS::Nova::Server.
    properties: dict[str, Any]
    #: The properties of each OS::Neutron::Port, by the resource's name.
    ports: dict[str, dict[str, Any]]


def check(pattern: Pattern) -> None:
    """Refuse a port or an address that several servers would have."""
    taken: set[Hashable] = set()
    for role in pattern.roles.values():
        for port in role.ports:
            for what, key in _exclusive(port):
                if role.size > 1 or key in taken:
                    raise Invalid(f"only one server can have {what}", *port.key_path)
                taken.add(key)


def _exclusive(port: Port) -> Iterator[tuple[str, Hashable]]:
    if port.existing:
        yield "this port", port.existing.name
    for subnet, address in port.fixed_ips or ():
        if address and (within := port.network or subnet):
            yield "this address", (within.name, address)


def render(role: Role, nth: int) -> RenderedPorts:
    """Nova creates a server's ports if it can, since a stack's resources are limited.

    Otherwise Heat creates all of them, because it refuses ``security_groups`` on a
    server that is given any port.
    """
    if all(port.is_created_by_nova for port in role.ports):
        networks = [{"network": _name(port.network)} for port in role.ports]
        properties = {
            "networks": networks or [{"allocate_network": role.allocate_network}],
            "security_groups": role.security_groups,
        }
        return RenderedPorts(properties, {})
    entries: list[dict[str, Any]] = []
    created = {}
    for index, port in enumerate(role.ports):
        if port.existing:
            entries.append({"port": port.existing.name})
        else:
            name = f"port.{role.name}.{nth}.{index}"
            created[name] = _properties(role, port)
            entries.append({"port": {"get_resource": name}})
    return RenderedPorts({"networks": entries}, created)


def _properties(role: Role, port: Port) -> dict[str, Any]:
    fixed_ips = [
        {"subnet": _name(subnet), "ip_address": address}
        for subnet, address in port.fixed_ips or ()
    ]
    return {
        "network": _name(port.network),
        "fixed_ips": [{k: v for k, v in each.items() if v} for each in fixed_ips],
        **_policy(_name(port.qos_policy)),
        "binding:vnic_type": port.vnic_type,
        "security_groups": role.security_groups,
    }


def _policy(name: str | None) -> dict[str, Any]:
    """Heat's look-up of ``qos_policy`` misses a policy that another project shares.

    It asks Neutron for only the ids, and Neutron then lists the project's own. An id
    in ``value_specs`` is not looked up.
    """
    if uuidutils.is_uuid_like(name):
        return {"value_specs": {"qos_policy_id": name}}
    return {"qos_policy": name}


def _name(named: object) -> str | None:
    return named.name if isinstance(named, NamedResource) else None
