"""What a template's own QoS policy and network may ask of a plan, and for whom."""

from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
from nova import context as nova_context
from nova import objects
from nova.network import neutron
from oslo_config import cfg

from nova_holistic import access
from nova_holistic.model.errors import InputError
from nova_holistic.patterns import reading
from nova_holistic.scheduler.patterns.role_ports import RolePorts
from tests.patterns.helpers import server, template

objects.register_all()


def resource(kind, **properties):
    return {"type": f"OS::Neutron::{kind}", "properties": properties}


@pytest.fixture
def asked(monkeypatch):
    """Return the request groups that are planned for a user with this role."""
    monkeypatch.setattr(neutron, "get_client", mock.Mock())
    monkeypatch.setattr(
        neutron.API, "has_extended_resource_request_extension", lambda *_: True
    )
    conf = cfg.ConfigOpts()
    conf([], default_config_files=[])
    enforcer = access.PolicyEnforcer(conf, access.list_rules())

    def plan(role, **rule):
        policy, network = {"get_resource": "policy"}, {"get_resource": "network"}
        text = template(
            policy=resource("QoSPolicy"),
            rule=resource("QoSMinimumBandwidthRule", policy=policy, min_kbps=5, **rule),
            network=resource("ProviderNet", physical_network="rack-r1"),
            port=resource("Port", network=network, qos_policy=policy),
            a=server(properties={"networks": [{"port": {"get_resource": "port"}}]}),
        )
        pattern = reading.read(reading.source_of(Path("t.json"), text))
        context = nova_context.RequestContext("u", "p", is_admin=False, roles=[role])
        request = SimpleNamespace(
            spec=objects.RequestSpec(
                flavor=objects.Flavor(extra_specs={}),
                image=objects.ImageMeta.from_dict({}),
                pci_requests=objects.InstancePCIRequests(requests=[]),
                requested_resources=[],
            )
        )
        ports = RolePorts(mock.Mock(), enforcer, context, pattern)
        ports.add_to(request, pattern.roles["a"], [{"network": None}])
        return request.spec.requested_resources

    return plan


def test_only_those_who_may_create_a_policy_can_hold_its_bandwidth(asked):
    (group,) = asked("manager")

    assert group.resources == {"NET_BW_EGR_KILOBIT_PER_SEC": 5}
    assert not asked("member")


def test_only_those_who_may_name_hardware_can_try_a_physical_network(asked):
    assert "CUSTOM_PHYSNET_RACK_R1" in asked("admin")[0].required_traits
    assert "CUSTOM_PHYSNET_RACK_R1" not in asked("manager")[0].required_traits


def test_a_rule_that_neutron_does_not_have_is_refused(asked):
    with pytest.raises(InputError, match="invalid direction"):
        asked("admin", direction="any")
