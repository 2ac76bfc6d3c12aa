"""How a pattern file states ports, how they are rendered, and how they are found."""

from types import SimpleNamespace

import jsonschema
import pytest

from nova_holistic.api.patterns.lookups import Lookups
from nova_holistic.api.patterns.port_lookups import PortLookups
from nova_holistic.model.errors import InputError
from nova_holistic.patterns import native, rendering
from tests.patterns.helpers import parse, role

NEUTRON = {
    "networks": [{"id": "n1", "name": "routed"}, {"id": "n2", "name": "plain"}],
    "subnets": [
        {"id": "s1", "name": "one", "network_id": "n1", "cidr": "10.0.1.0/24"},
        {"id": "s2", "name": "two", "network_id": "n1", "cidr": "10.0.2.0/24"}
        | {"allocation_pools": [{"start": "10.0.2.2", "end": "10.0.2.99"}]},
    ],
    "ports": [
        {"id": "p1", "name": "spare", "device_id": ""},
        {"id": "p2", "name": "taken", "device_id": "a server"},
    ],
    "policies": [{"id": "q1", "name": "gold"}],
}


def resources(**fields):
    pattern = parse({"servers": {"a": role(**fields)}})
    found = rendering.render(pattern, rendering.Tokens())["resources"]
    return {name: each["properties"] for name, each in found.items()}


def looked_up(entry):
    def get(path, **query):
        key = path.rpartition("/")[2]
        return {key: [each for each in NEUTRON[key] if query.items() <= each.items()]}

    cloud = SimpleNamespace(network=SimpleNamespace(get=get))
    pattern = parse({"servers": {"a": role(networks=entry)}})
    lookups = PortLookups(cloud, pattern, Lookups(cloud, pattern)._one)
    (found,) = lookups.of(pattern.roles["a"])
    return found


def test_nova_creates_the_ports_of_a_role_that_names_only_networks():
    found = resources(networks=["x", {"network": "y"}], security_groups="web")

    assert list(found) == ["server.a.0"]
    assert found["server.a.0"]["networks"] == [{"network": "x"}, {"network": "y"}]
    assert found["server.a.0"]["security_groups"] == ["web"]


def test_one_port_with_settings_makes_heat_create_all_with_the_security_groups():
    fast = {"network": "y", "subnet": "s", "qos_policy": "gold", "vnic_type": "direct"}
    found = resources(count=2, networks=["x", fast], security_groups="web")

    assert found["server.a.1"]["networks"] == [
        {"port": {"get_resource": f"port.a.1.{nth}"}} for nth in range(2)
    ]
    assert "security_groups" not in found["server.a.1"]
    assert found["port.a.1.0"]["security_groups"] == ["web"]
    assert found["port.a.1.1"] == {
        "network": "y",
        "fixed_ips": [{"subnet": "s"}],
        "qos_policy": "gold",
        "binding:vnic_type": "direct",
        "security_groups": ["web"],
    }


def test_a_policys_id_goes_to_neutron_without_a_look_up_by_heat():
    key = "c222938d-aa2e-4eb4-a467-a4375f5f62c4"

    port = resources(networks={"network": "x", "qos_policy": key})["port.a.0.0"]

    assert port["value_specs"] == {"qos_policy_id": key} and "qos_policy" not in port


def test_an_existing_port_is_given_as_it_is():
    assert resources(networks={"port": "p"})["server.a.0"]["networks"] == [
        {"port": "p"}
    ]


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"subnet": "s"}, "network is missing"),
        ({"port": "p", "network": "n"}, "has its own settings"),
        ({"network": "n", "vnic_type": "fast"}, "expected one of normal"),
        ({"network": "n", "qos": "gold"}, "qos_policy"),
    ],
)
def test_the_reader_and_the_schema_refuse_the_same_entries(entry, cause):
    document = {"servers": {"a": role(1, networks=[entry])}}

    with pytest.raises(InputError, match=cause):
        parse(document)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(document, native.schema())
    document["servers"]["a"]["networks"] = ["n", {"network": "n"}, {"port": "p"}]
    jsonschema.validate(document, native.schema())


ADDRESS = {"network": "n", "fixed_ip": "10.0.0.5"}


@pytest.mark.parametrize(
    ("servers", "cause"),
    [
        ([role(2, networks=ADDRESS)], "only one server can have this address"),
        ([role(networks=ADDRESS)] * 2, "only one server can have this address"),
        ([role(networks={"port": "p"})] * 2, "only one server can have this port"),
        ([role(networks={"port": "p"}, security_groups="web")], "keeps its own"),
        ([role(networks=ADDRESS | {"fixed_ip": "10.0.0"})], "expected an IP address"),
    ],
)
def test_ports_that_cannot_be_built_are_refused(servers, cause):
    with pytest.raises(InputError, match=cause):
        parse({"servers": dict(zip("ab", servers, strict=False))})


def test_an_address_is_traced_to_its_subnet():
    found = looked_up(
        {"network": "routed", "fixed_ip": "10.0.2.9", "qos_policy": "gold"}
    )

    assert found == {
        "network": "n1",
        "subnets": ["s2"],
        "needs_address": True,
        "qos_policy": "q1",
    }
    outside_the_pool = looked_up({"network": "routed", "fixed_ip": "10.0.2.200"})
    assert not outside_the_pool["needs_address"]
    assert looked_up({"port": "spare"}) == {"port": "p1"}


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"port": "taken"}, "the port is in use"),
        ({"network": "plain", "subnet": "one"}, "the subnet is on another network"),
        ({"network": "routed", "fixed_ip": "10.0.3.1"}, "not in any subnet"),
        (
            {"network": "routed", "subnet": "one", "fixed_ip": "10.0.2.1"},
            "not in the subnet",
        ),
        ({"network": "plain", "qos_policy": "tin"}, "no QoS policy is named 'tin'"),
    ],
)
def test_what_neutron_would_refuse_is_refused_before_any_plan(entry, cause):
    with pytest.raises(InputError, match=cause):
        looked_up(entry)


@pytest.mark.parametrize(("most", "left"), [(5, 3), (-1, None)])
def test_the_projects_ports_count_against_its_quota(most, left):
    answers = {"/v2.0/quotas/p": {"quota": {"port": most}}, "/v2.0/ports": NEUTRON}
    cloud = SimpleNamespace(
        network=SimpleNamespace(get=lambda path, **_: answers[path]),
        get_session=lambda: SimpleNamespace(get_project_id=lambda: "p"),
    )
    pattern = parse({"servers": {"a": role(networks=["x", "y", {"port": "z"}])}})

    assert PortLookups(cloud, pattern, None).left_in_quota() == left
    assert pattern.roles["a"].new_ports == 2
