"""What a role's ports will ask of a host, before Heat or Nova has created them."""

from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from http import HTTPStatus
from typing import Any, NamedTuple

from keystoneauth1.exceptions import ClientException
from neutronclient.common.exceptions import NeutronClientException
from nova import exception, objects
from nova.network import model as network_model
from nova.network import neutron as nova_neutron
from nova.virt import hardware
from oslo_log import log as logging

from nova_holistic.access import NAME_DOMAIN, PLAN_NEW_QOS, PolicyEnforcer
from nova_holistic.model import neutron
from nova_holistic.model.networks import Nic
from nova_holistic.patterns.pattern import NamedResource, Pattern, Port, QosRule, Role
from nova_holistic.scheduler.bandwidth import qos
from nova_holistic.scheduler.compat.planned_ports import PlannedPortsAPI
from nova_holistic.scheduler.networks import nics
from nova_holistic.scheduler.networks.cache import NetworkCache
from nova_holistic.scheduler.networks.client import NeutronUnavailable
from nova_holistic.scheduler.request import NovaRequest
from nova_holistic.wire import RequestError

LOG = logging.getLogger(__name__)

Found = Mapping[str, Any]

_ERRORS = (
    ClientException,
    NeutronClientException,
    NeutronUnavailable,
    exception.NovaException,
)
_NETWORK_FIELDS = ["qos_policy_id", "segments", "provider:physical_network"]


class _Asked(NamedTuple):
    #: Nova's NetworkRequest.
    request: Any
    #: None on a network that the template creates.
    nic: Nic | None


class RolePorts:
    """Reads Neutron as Nova's service user, because tenants see no physical network."""

    def __init__(
        self,
        networks: NetworkCache,
        access: PolicyEnforcer,
        context: Any,
        pattern: Pattern,
    ) -> None:
        self._networks, self._context, self._pattern = networks, context, pattern
        self._allows = cache(lambda r: access.allows(r, context, context.project_id))
        self._api = PlannedPortsAPI()
        self._network, self._rules = cache(self._read_network), cache(self._read_rules)

    def add_to(self, request: NovaRequest, role: Role, found: Sequence[Found]) -> None:
        """Complete a request as nova-api would. ``found`` is from ``PortLookups``."""
        request.nics = ()
        if not found:
            return
        if not role.ports:
            network = NamedResource(found[0]["network"], role.key_path)
            role.ports = [
                Port(key_path=role.key_path, network=network, is_created_by_nova=True)
            ]
        try:
            asked = list(map(self._asked, role.ports, found))
            for port, each in zip(role.ports, asked, strict=True):
                self._require_known_hosts(port, each.nic)
            self._add(request, asked)
        except _ERRORS as error:
            LOG.error("Cannot read a pattern's networks from Neutron: %r", error)
            raise RequestError(
                HTTPStatus.SERVICE_UNAVAILABLE,
                "The pattern's networks cannot be read now. Ask the operator.",
            ) from None

    def _add(self, request: NovaRequest, asked: Sequence[_Asked]) -> None:
        request.nics = tuple(each.nic for each in asked if each.nic)
        spec = request.spec
        spec.network_metadata, groups, parameters = self._api.create_resource_requests(
            self._context,
            objects.NetworkRequestList(objects=[each.request for each in asked]),
            spec.pci_requests,
            hardware.get_pci_numa_policy_constraint(spec.flavor, spec.image),
        )
        spec.requested_resources = [*groups, *spec.requested_resources]
        spec.request_level_params.extend_with(parameters)

    def _asked(self, port: Port, found: Found) -> _Asked:
        if "port" in found:
            return self._existing(found["port"])
        if not (key := found["network"]):
            return self._on_new_network(port, found)
        network = self._network(key)
        rules = self._own_rules(port, found)
        if rules is None:
            rules = self._rules(network.get("qos_policy_id"))
        if rules and port.is_created_by_nova:
            self._have_heat_create(port)
        trait = qos.network_trait(qos.first_physical_network(network))
        wanted = qos.resource_request(rules, port.vnic_type, trait)
        return _Asked(
            self._api.plan_port(key, port.vnic_type, wanted),
            Nic(key, frozenset(found["subnets"]), found["needs_address"]),
        )

    def _existing(self, key: str) -> _Asked:
        port = self._client.show_port(key, fields=list(neutron.PORT_FIELDS))["port"]
        subnets = frozenset(each["subnet_id"] for each in port["fixed_ips"])
        return _Asked(
            objects.NetworkRequest(port_id=key),
            Nic(port["network_id"], subnets, neutron.needs_address(port)),
        )

    def _on_new_network(self, port: Port, found: Found) -> _Asked:
        rules, physical = self._own_rules(port, found) or (), port.physical_network
        # Otherwise a tenant could try names, and see which hosts each one leads to.
        if physical and not self._allows(NAME_DOMAIN):
            physical = None
        if rules and port.is_created_by_nova:
            self._have_heat_create(port)
        trait = qos.network_trait(physical) if physical else None
        wanted = qos.resource_request(rules, port.vnic_type, trait)
        # Which PCI device a port needs depends on the physical network.
        vnic_type = port.vnic_type if physical else network_model.VNIC_TYPE_NORMAL
        network = self._api.plan_network(physical)
        return _Asked(self._api.plan_port(network, vnic_type, wanted), None)

    def _own_rules(self, port: Port, found: Found) -> Sequence[QosRule] | None:
        """None if the port has no policy. Any policy replaces its network's."""
        if isinstance(port.qos_policy, NamedResource):
            # It is rendered by its id, which Heat does not have to look up.
            port.qos_policy = port.qos_policy._replace(name=found["qos_policy"])
            return self._rules(found["qos_policy"])
        for rule in port.qos_policy or ():
            if not qos.is_valid(rule):
                cause = f"its {rule.type} rule has an invalid direction or amount"
                raise self._pattern.fault(port.key_path, cause)
        # A plan comes before Neutron can refuse to create the template's policy.
        if port.qos_policy and not self._allows(PLAN_NEW_QOS):
            return ()
        return port.qos_policy

    def _require_known_hosts(self, port: Port, nic: Nic | None) -> None:
        """A boot may try any host and then others, but a held server has only one.

        A network with one segment is assumed to reach every host.
        """
        if (
            nic
            and len(set(self._networks.segment_of(nic.network).values())) > 1
            and nics.segments_of(self._networks, nic.network, [nic]) is None
        ):
            cause = "cannot tell which hosts reach a routed network with only IPv6"
            raise self._pattern.fault(port.key_path, cause)

    def _have_heat_create(self, port: Port) -> None:
        """Nova fails a build if a port that it has just created asks for resources."""
        if self._pattern.template:
            raise self._pattern.fault(
                port.key_path,
                "the network's QoS policy guarantees a minimum, so Nova cannot create "
                "the port; give the server an OS::Neutron::Port",
            )
        port.is_created_by_nova = False

    @cached_property
    def _client(self) -> Any:
        return nova_neutron.get_client(self._context, admin=True)

    def _read_network(self, key: str) -> Found:
        found: Found = self._client.show_network(key, fields=_NETWORK_FIELDS)["network"]
        return found

    def _read_rules(self, policy: str | None) -> Sequence[QosRule]:
        if not policy:
            return ()
        return qos.rules_of(self._client.show_qos_policy(policy)["policy"])
