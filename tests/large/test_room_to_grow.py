"""Room to grow, which counts the hosts that are not on the shortlist too."""

import pytest

from benchmarks.bulk.nodes import HOSTS_PER_RACK
from tests.large.test_requests import rack

ONE_RACK = {"holistic:rack": "affinity"}


@pytest.fixture
def uneven(cloud):
    """A trait on the four best hosts, and on all of a rack that has none of those."""
    best = cloud.emptiest(4)
    wide = min(set(range(5)) - set(map(rack, best)))
    hosts = [f"h{wide * HOSTS_PER_RACK + n}" for n in range(HOSTS_PER_RACK)]
    return best, wide, cloud.trait_on(*best, *hosts)


def test_a_group_starts_in_the_rack_with_the_most_hosts_for_it(cloud, uneven):
    best, wide, specs = uneven
    reason = "Chosen by a wish (room for the group to grow)"
    before = cloud.logged(reason)

    def boot(hints):
        group = cloud.group("anti-affinity")
        return cloud.boot(group=group, hints=hints, extra_specs=specs)[0]

    assert boot(ONE_RACK | {"holistic:size": "1"}) in best
    assert rack(boot(ONE_RACK)) == wide
    assert cloud.logged(reason) == before + 1
