"""How segments limit the answer of ``POST /v1/eligible-hosts``."""

import pytest

from nova_holistic.model.networks import Nic
from nova_holistic.scheduler.eligibility import segments
from nova_holistic.scheduler.networks.client import NeutronUnavailable
from nova_holistic.wire import RequestError
from tests.scheduler.neutron import Neutron, Worker
from tests.scheduler.test_networks import PORT, spec


def needs(neutron, its_spec, ports):
    return segments.needs(Worker(neutron, None).networks, its_spec, ports)


def test_a_move_is_limited_to_the_segment_of_its_port():
    neutron = Neutron(a=1, b=1)
    neutron.add_port("a", id=PORT)

    (need,) = needs(neutron, spec({"port_id": PORT}), None)

    assert (need.reaches("a1"), need.reaches("b1")) == (True, False)


def test_bare_metal_is_not_limited():
    bare_metal = spec()
    bare_metal.flavor.extra_specs["resources:MEMORY_MB"] = "0"

    assert needs(Neutron(a=1), spec(), [Nic("net")])
    assert not needs(Neutron(a=1), bare_metal, [Nic("net")])


def test_a_flavor_has_no_answer_if_neutron_fails():
    def fail():
        raise NeutronUnavailable("down")

    neutron = Neutron(a=1)
    neutron.before["subnets"] = fail

    with pytest.raises(RequestError, match="Neutron does not answer"):
        needs(neutron, spec(), [Nic("net")])
