"""Reads a server's ``networks``, and the ports, networks and policies behind them."""

import contextlib
import ipaddress
from collections.abc import Iterable, Iterator, Sequence

from nova_holistic.files import values
from nova_holistic.patterns.hot import kinds
from nova_holistic.patterns.hot.created import Created
from nova_holistic.patterns.hot.resources import Resource
from nova_holistic.patterns.hot.terms import Term
from nova_holistic.patterns.hot.unknowns import NotKnown, Unknown
from nova_holistic.patterns.pattern import FixedIp, NamedResource, Port, QosRule

_NETWORK, _SUBNET = ("network", "network_id"), ("subnet", "subnet_id")
_RULES = (
    (kinds.BANDWIDTH_RULE, "minimum_bandwidth", "min_kbps"),
    (kinds.PACKET_RATE_RULE, "minimum_packet_rate", "min_kpps"),
)

#: The subnet and the address that a port asks for.
Request = tuple[Term, Term]


def ports(created: Created, networks: Term) -> list[Port]:
    entries = (each for each in networks.items() if not each["allocate_network"].is_set)
    return [_port(created, each) for each in entries]


def allocation(networks: Term) -> str:
    """Return what Nova does for a server with no ports."""
    stated = (each["allocate_network"].text() for each in networks.items())
    return next(filter(None, stated), "auto")


def on_subnet(created: Created, subnet: Term) -> Port:
    """Return the port that Heat creates for an instance's ``SubnetId``."""
    nothing = Term(subnet.stack, None, subnet.key_path)
    return _described(created, subnet, nothing, [(subnet, nothing)], nothing)


def _port(created: Created, entry: Term) -> Port:
    if own := created.find(entry["port"], kinds.PORT):
        stated = own.properties
        return _described(
            created, stated, stated.either(*_NETWORK), _requests(stated), stated
        )
    if existing := entry["port"].named():
        return Port(key_path=entry.key_path, existing=existing)
    extra, subnet = entry["port_extra_properties"], entry["subnet"]
    network = entry.either("network", "uuid")
    port = _described(created, entry, network, [(subnet, entry["fixed_ip"])], extra)
    port.is_created_by_nova = not (subnet.is_set or extra.names())
    if entry["no_fixed_ips"].read(values.flag) and not port.is_created_by_nova:
        port.fixed_ips = []
    return port


def _requests(port: Term) -> Iterator[Request]:
    """Lazily: on the stack's own network, the addresses need not be known."""
    for each in port["fixed_ips"].items():
        yield each.either(*_SUBNET), each["ip_address"]


def _described(
    created: Created, at: Term, network: Term, requests: Iterable[Request], extra: Term
) -> Port:
    port = Port(key_path=at.key_path)
    specs = extra["value_specs"]
    vnic = specs["binding:vnic_type"].text() or extra["binding:vnic_type"].text()
    port.vnic_type = vnic or port.vnic_type
    port.qos_policy = _qos_policy(created, extra)
    if not network.is_set:
        requests = list(requests)
        for subnet, _ in requests:
            if own := created.find(subnet, kinds.SUBNET):
                network = own.properties.either(*_NETWORK)
    if own := created.find(network, *kinds.NETWORKS):
        if created.referrers(own, kinds.SEGMENT, "network"):
            raise _on_new_segment(network)
        specs = own.properties["value_specs"]
        port.physical_network = (
            own.properties["physical_network"].text()
            or specs["provider:physical_network"].text()
        )
        if port.qos_policy is None:
            port.qos_policy = _qos_policy(created, own.properties)
    else:
        port.network = network.named()
        port.fixed_ips = _fixed_ips(created, requests) or None
        if extra["no_fixed_ips"].read(values.flag):
            port.fixed_ips = []
    return port


def _fixed_ips(created: Created, requests: Iterable[Request]) -> list[FixedIp]:
    found = []
    for subnet, address in requests:
        if own := _own_subnet(created, subnet, address):
            if own.properties["segment"].is_set:
                raise _on_new_segment(subnet)
        elif subnet.is_set or address.is_set:
            found.append(FixedIp(subnet.named(), address.text()))
    return found


def _own_subnet(created: Created, subnet: Term, address: Term) -> Resource | None:
    """Return the subnet, if the stack adds it to a network that exists."""
    if subnet.is_set or not address.is_set:
        return created.find(subnet, kinds.SUBNET)
    for each in created.of_kind(kinds.SUBNET):
        stated = each.properties
        if not created.find(stated.either(*_NETWORK), *kinds.NETWORKS):
            with contextlib.suppress(ValueError):
                cidr = ipaddress.ip_network(stated["cidr"].text() or "")
                if ipaddress.ip_address(address.text() or "") in cidr:
                    return each
    return None


def _on_new_segment(term: Term) -> Exception:
    return NotKnown.of(Unknown("the stack sets up its segments"), term.key_path)


def _qos_policy(
    created: Created, properties: Term
) -> NamedResource | Sequence[QosRule] | None:
    term = properties["qos_policy"]
    term = term if term.is_set else properties["value_specs"]["qos_policy_id"]
    if not (policy := created.find(term, kinds.QOS_POLICY)):
        return term.named()
    return [
        _rule(each, name, key)
        for kind, name, key in _RULES
        for each in created.referrers(policy, kind, "policy")
    ]


def _rule(rule: Resource, name: str, key: str) -> QosRule:
    if rule.doubt:
        raise rule.doubt
    direction = rule.properties["direction"].text() or "egress"
    return QosRule(name, direction, rule.properties[key].whole() or 0)
