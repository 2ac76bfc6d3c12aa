"""The stand-in for Neutron, which the guides' clients need ports from."""

from nova_holistic.sandbox.client import HOST
from tests.e2e.harness import LIVE


def test_a_server_keeps_its_own_address_through_moves(cloud, network):
    moved, other = cloud.boot(count=2, networks=[{"uuid": network}])
    (address,), (another,) = (each["addresses"]["private"] for each in (moved, other))
    assert address["addr"] != another["addr"]

    for action, body in (("os-migrateLive", LIVE), ("migrate", None)):
        source = moved[HOST]
        moved = cloud.act(moved, action, body)

        assert moved[HOST] != source
        assert moved["addresses"]["private"] == [address]
