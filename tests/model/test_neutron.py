"""What Neutron's answers mean."""

import pytest

from nova_holistic.model import neutron
from nova_holistic.model.networks import PLENTY

POOLS = [{"start": "10.0.0.2", "end": "10.0.0.11"}]
V6 = {"ip_version": 6, "total": 2**64}
SLAAC = {**V6, "ipv6_address_mode": "slaac"}
DETAILS = {"total_ips_in_allocation_pool": 10, "used_ips_in_allocation_pool": 3}


@pytest.mark.parametrize(
    ("subnets", "free"),
    [
        pytest.param([{}, {"used": 9}], 7, id="subnets add up"),
        pytest.param([{"used": 12}, {}], 6, id="none is below zero"),
        pytest.param([{"ip_availability_details": DETAILS}], 7, id="outside the pool"),
        pytest.param([{"allocation_pools": []}], 0, id="no pool"),
        pytest.param(
            [{"service_types": ["network:floatingip"]}], 0, id="not for servers"
        ),
        pytest.param([{"service_types": ["compute:az1"]}], 6, id="for servers"),
        pytest.param([{}, V6], 6, id="dual stack"),
        pytest.param([{}, {**V6, "total": 5}], 1, id="IPv6 is scarcer"),
        pytest.param([V6], PLENTY, id="only IPv6"),
        pytest.param([{**SLAAC, "allocation_pools": []}], PLENTY, id="only SLAAC"),
        pytest.param([{**V6, "total": 4}, SLAAC], 0, id="SLAAC is given besides"),
    ],
)
def test_a_segments_free_addresses(subnets, free):
    usual = {"segment_id": "s", "ip_version": 4, "allocation_pools": POOLS}
    subnets = [
        {"id": n, "total": 10, "used": 4} | usual | each
        for n, each in enumerate(subnets)
    ]
    counts = [
        each
        | {
            "subnet_id": each["id"],
            "total_ips": each["total"],
            "used_ips": each["used"],
        }
        for each in subnets
    ]
    found = neutron.addresses(subnets, {"subnet_ip_availability": counts})
    assert found["s"].free == free
