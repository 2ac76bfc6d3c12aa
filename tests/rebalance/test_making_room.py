"""``rebalance --make-room``."""

from tests.rebalance.helpers import host, hosts, members, server

NAMES = [f"h{n}" for n in range(60)]


def test_more_hosts_are_not_suggested_if_only_time_ran_out(rebalance):
    cloud = {
        "hosts": hosts(*NAMES),
        "flavors": [{"name": "large", "ram": 900}],
        "servers": members(*NAMES, memory=300, group=None),
    }

    done = rebalance(cloud, "--make-room", "large=4", "--time-limit", "1e-9")

    assert done.remedies == {"large": "raise --time-limit"}


def test_a_server_may_take_one_place_to_free_two(rebalance, either_way):
    cloud = {
        "hosts": [host("a", 1000), host("b", 700)],
        "flavors": [{"name": "half", "ram": 500}],
        "servers": [server("s", "a", 600)],
    }

    assert rebalance(cloud, "--make-room", "half=2").moves == [("s", "a", "b")]
