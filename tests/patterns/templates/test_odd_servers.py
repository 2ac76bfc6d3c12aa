"""Servers that Heat accepts, and that must not get the whole template refused."""

import pytest

from nova_holistic.model.errors import InputError
from tests.patterns.templates.helpers import read, request, server, typed


@pytest.mark.parametrize(
    ("properties", "reason"),
    [
        ({"scheduler_hints": {"query": ["not", ["<", "$free_ram_mb", 9]]}}, "query: "),
        ({"scheduler_hints": {"vendor": {"tier": 1}}}, "vendor: "),
        ({"availability_zone": "nova:compute-1"}, "it names a host"),
    ],
)
def test_it_is_left_to_nova(properties, reason):
    pattern = read(request(resources={"plain": server(), "odd": server(**properties)}))

    (odd,) = pattern.not_held
    assert list(pattern.roles) == ["plain"]
    assert odd.name == "odd" and reason in odd.reason


def test_the_id_of_an_outside_group_has_one_spelling():
    key = "c222938d-aa2e-4eb4-a467-a4375f5f62c4"
    shouted = server(scheduler_hints={"group": key.upper()})

    assert read(request(resources={"a": shouted})).roles["a"].group.name == key


def test_a_rule_that_is_not_text_is_still_refused():
    odd = server(scheduler_hints={"holistic:rack": {"a": 1}})

    with pytest.raises(InputError, match="holistic:rack: expected text"):
        read(request(resources={"odd": odd}))


def test_an_address_in_a_subnet_that_the_stack_adds_to_a_network():
    def at(address):
        return server(networks=[{"network": "shared", "fixed_ip": address}])

    resources = {
        "subnet": typed("OS::Neutron::Subnet", network="shared", cidr="10.1.0.0/24"),
        "new": at("10.1.0.5"),
        "old": at("10.0.0.5"),
    }

    roles = read(request(resources=resources)).roles

    assert roles["new"].ports[0].fixed_ips is None
    assert roles["old"].ports[0].fixed_ips == [(None, "10.0.0.5")]
