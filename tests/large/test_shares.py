"""Large batches of several flavors, which share out one shortlist."""

import pytest

from benchmarks.bulk.nodes import Amounts
from tests.large.conftest import SETTINGS

FILTERS = "filter_scheduler.enabled_filters"

TELLING = {
    "holistic.batch_window": "2",
    "filter_scheduler.available_filters": "obstacles.every_filter",
    FILTERS: f"{SETTINGS[FILTERS]},TellingFilter",
}

pytestmark = [pytest.mark.long, pytest.mark.settings(TELLING)]
each_policy = pytest.mark.parametrize("policy", ["anti-affinity", "soft-anti-affinity"])


def boot_sixty(cloud, policy, needs_of_last=None):
    group = cloud.group(policy)
    orders = [
        cloud.order(30, group=group),
        cloud.order(20, Amounts(4, 8192, 40), group=group),
        cloud.order(
            10, Amounts(8, 16384, 80), group=group, extra_specs=needs_of_last or {}
        ),
    ]
    with cloud.metered() as cost:
        outcomes = cloud.call_at_once(orders)
    assert not cost.whole_queries
    return outcomes, {host for outcome in outcomes for host in outcome.hosts}


def test_each_flavor_is_filtered_on_its_share_alone(cloud):
    before = cloud.logged("Shown h")

    outcomes, hosts = boot_sixty(cloud, "soft-anti-affinity")

    assert len(hosts) == 60 and hosts <= set(cloud.emptiest(200))
    assert all(len(each) == 3 for each in outcomes[0].selections)
    assert 60 <= cloud.logged("Shown h") - before < 3 * 60


@pytest.mark.settings(TELLING | {"scheduler.max_attempts": "1"})
def test_claims_that_no_host_has_reported_do_not_end_the_sharing(cloud):
    """No alternates are asked for.

    The weighers do not see those claims, so by chance the plan may use all the spare
    hosts. The scheduler would then be right to read the whole lists, for alternates.
    """
    boot_sixty(cloud, "soft-anti-affinity")
    before = cloud.logged("Shown h")

    _, hosts = boot_sixty(cloud, "soft-anti-affinity")

    assert len(hosts) == 60 and hosts <= set(cloud.emptiest(200))
    assert 60 <= cloud.logged("Shown h") - before < 3 * 60


@each_policy
def test_a_choosy_flavor_gets_hosts_that_another_would_take(cloud, policy):
    best = cloud.emptiest(10)

    outcomes, hosts = boot_sixty(cloud, policy, cloud.trait_on(*best))

    assert len(hosts) == 60 and hosts <= set(cloud.emptiest(200))
    assert set(outcomes[2].hosts) == set(best)


@each_policy
def test_hosts_that_a_constraint_forbids_leave_nobody_sharing_a_host(cloud, policy):
    for rack in range(15):
        cloud.set_property(f"r{rack}", "cpu_allocation_ratio", "0.01")

    _, hosts = boot_sixty(cloud, policy)

    assert len(hosts) == 60
    assert min(int(host[1:]) // 40 for host in hosts) >= 15


def test_a_rule_that_crowds_a_small_zone_sets_off_no_search(cloud):
    # The one rack of az0 has 40 hosts for its 50 servers.
    racks = ",".join(["r0", *(f"r{number}" for number in range(1, 50, 4))])
    before = cloud.logged("Shown h")

    hosts = cloud.boot(
        100,
        group=cloud.group("soft-anti-affinity"),
        hints={"holistic:zone": "spread", "holistic:rack:in": racks},
    )

    assert len(set(hosts)) == 90
    assert cloud.logged("Shown h") - before < 150
