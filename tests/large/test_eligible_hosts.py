"""What it costs to learn the eligible hosts. The cloud has 2,000 hosts."""

from benchmarks.bulk.caller import SMALL
from tests.large.conftest import HOSTS, SCHEDULER


def test_the_cost_follows_the_kinds(cloud):
    cloud.set_property("r1", "ssd", "true")
    cloud.caller.flavor("plain", SMALL)
    cloud.caller.flavor("rare", SMALL, cloud.trait_on("h7", "h8"))
    cloud.caller.flavor("ssd", SMALL, {"aggregate_instance_extra_specs:ssd": "true"})
    requests = [{"flavor": name} for name in ("plain", "rare", "ssd")]
    requests.append({"flavor": "plain", "availability_zone": "az1"})
    # No aggregate names these projects, so they are all alike.
    flavors = [each | {"project_id": f"p{n}"} for n in range(10) for each in requests]

    with cloud.metered() as cost:
        answer = cloud.caller.ask(
            SCHEDULER, "eligible_hosts", servers=[], flavors=flavors, limit=1000
        )

    plain, rare, ssd, zone = answer["kinds"]
    assert plain["excluded"] == [] and rare["hosts"] == ["h7", "h8"]
    assert ssd["hosts"] == [f"h{n}" for n in range(40, 80)]
    assert len(zone["hosts"]) == sum(n // 40 % 4 == 1 for n in range(HOSTS))
    assert cost.placement_calls <= 4 and not cost.whole_queries
