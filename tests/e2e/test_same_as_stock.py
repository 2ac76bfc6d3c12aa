"""With no rules and no group, the weighers choose as they do under stock Nova."""

from collections import Counter

import pytest

from tests.e2e.harness import SHAPE, hosts

WEIGHERS = {
    "spreading": {},
    "stacking": {
        f"filter_scheduler.{resource}_weight_multiplier": "-1"
        for resource in ("ram", "cpu", "disk")
    }
    | {"filter_scheduler.io_ops_weight_multiplier": "0"},
}


@pytest.mark.parametrize(
    "weighers", ["spreading", pytest.param("stacking", marks=pytest.mark.long)]
)
def test_the_same_hosts_as_stock(cloud, weighers):
    # Every host is loaded differently, so that there are no ties.
    cloud.admin.wait(
        cloud.admin.boot(
            host=host,
            flavor=cloud.admin.create_flavor(
                1 + n * 5 % 11, 1000 + n * 7919 % 17000, 10 + n * 67 % 300
            ),
        )[0]
        for n, host in enumerate(SHAPE.hosts)
    )

    def choices(driver):
        cloud.configure({"scheduler.driver": driver, **WEIGHERS[weighers]})
        chosen = []
        for count, vcpus in ((1, 2), (10, 1), (10, 4)):
            chosen.append(Counter(hosts(cloud.boot(count=count, vcpus=vcpus))))
            cloud.demo.delete_all()
        assert ("Placed on" in cloud.log) == (driver == "holistic")
        return chosen

    stock = choices("filter_scheduler")

    assert choices("holistic") == stock
    assert (len(stock[1]) <= 3) == (weighers == "stacking")
