"""Datalog policies, where the solver sees only a shortlist."""

from pathlib import Path

import pytest

from nova_holistic.policy.loading import LIBRARY
from tests.large.conftest import HOSTS

FILES = f"{LIBRARY},{Path(__file__).with_name('site.dl')}"
pytestmark = pytest.mark.settings({"holistic.policy_dir": FILES})


@pytest.mark.parametrize("project", ["a", "c"])
def test_a_boot_reads_less_than_a_row_for_each_host(cloud, project):
    costs = []
    for _ in range(2):
        with cloud.metered() as cost:
            outcome = cloud.call(cloud.order(project=project))
        costs.append(cost.rows_read)
        # Only project a's alternates could be spoilt by a later boot.
        assert len(outcome.selections[0]) == (1 if project == "a" else 3)
        assert not cost.whole_queries

    assert min(costs) < HOSTS


def test_the_one_host_that_a_policy_names_is_found_at_once(cloud):
    with cloud.metered() as cost:
        assert cloud.boot(project="pinned") == ["h1234"]

    assert cost.rows_read < 5 * HOSTS


def test_a_group_goes_where_a_policy_allows(cloud):
    hosts = cloud.boot(10, group=cloud.group("anti-affinity"), project="eastern")

    assert len(set(hosts)) == 10 and {int(h[1:]) // 40 % 4 for h in hosts} == {2}
