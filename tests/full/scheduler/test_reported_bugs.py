"""Cases from public bug reports. LP is bugs.launchpad.net/nova."""

import re
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.e2e.harness import LIVE, SHAPE, hosts, racks, shape, statuses

RESCHEDULED = "Error from last host"


@pytest.mark.parametrize("policy", ["anti-affinity", "soft-anti-affinity"])
def test_three_boots_at_once_get_a_host_each(cloud, policy):
    """LP 1863190, terraform-provider-openstack 1165, openshift/installer 4548."""
    cloud.fill("r1-h2", "r1-h3", vcpus=12)
    cloud.only("r1")
    group = cloud.group(policy)

    servers = cloud.burst(*[cloud.later(group=group)] * 3)

    assert sorted(hosts(servers)) == ["r1-h1", "r1-h2", "r1-h3"]
    assert RESCHEDULED not in cloud.log
    if policy == "anti-affinity":
        # kubernetes/kops 10020
        assert "anti-affinity" in cloud.refused(group=group)


def test_no_member_has_anothers_host_as_an_alternate(cloud):
    """LP 1781710."""
    cloud.fill("r2-h1", vcpus=12)
    cloud.only("r1-h1", "r2-h1")
    failing = {"sandbox_fail_on": "r2-h1"}

    ids = cloud.start(group=cloud.group("anti-affinity"), count=2, metadata=failing)

    assert hosts(cloud.admin.wait(ids)) == ["r1-h1"]
    assert RESCHEDULED in cloud.log


def test_two_servers_share_out_a_hosts_child_providers(cloud):
    """LP 1874664."""
    placement = cloud.admin.placement
    listed = placement.get("/resource_providers?name=r1-h1").json()
    children = [str(uuid.uuid4()) for _ in range(2)]
    for child in children:
        parent = listed["resource_providers"][0]["uuid"]
        body = {"uuid": child, "name": child, "parent_provider_uuid": parent}
        placement.post("/resource_providers", json=body)
        cloud.undo.callback(placement.delete, f"/resource_providers/{child}")
        placement.put(
            f"/resource_providers/{child}/inventories",
            json={
                "resource_provider_generation": 0,
                "inventories": {"VGPU": {"total": 4}},
            },
        )
    flavor = cloud.admin.create_flavor(1, 512, 1, {"resources:VGPU": "4"})

    servers = cloud.boot(flavor=flavor, count=2)

    assert {p for server in servers for p in cloud.allocation(server)} >= set(children)


def test_one_of_two_booted_together_migrates_alone(cloud):
    """LP 1718455."""
    first, _ = cloud.boot(count=2)

    moved = cloud.act(first, "os-migrateLive", LIVE)

    assert hosts([moved]) != hosts([first])
    assert cloud.vcpus_used().total() == 2
    back = cloud.act(first, "os-migrateLive", LIVE | {"host": hosts([first])[0]})
    assert hosts([back]) == hosts([first])


def test_no_server_conflicts_with_itself(cloud):
    """LP 1558532."""
    cloud.only("r1-h1")
    (server,) = cloud.boot("rack=anti-affinity", group=cloud.group("anti-affinity"))

    resized = cloud.act(server, "resize", {"flavorRef": cloud.flavor(2)})

    assert (resized["status"], hosts([resized])) == ("VERIFY_RESIZE", ["r1-h1"])


def test_spread_in_one_rack_and_beside_a_full_one(cloud):
    """Kubernetes 105291 and 116978."""
    with cloud.only("r1"):
        assert "rack=spread" in cloud.refused(
            "rack=spread", group=cloud.group(), count=4
        )
    cloud.only("r1", "r2", "r3-h1")
    cloud.fill("r3-h1")

    assert shape(cloud.boot("rack=spread", group=cloud.group(), count=9)) == [5, 4]


def test_ten_boots_at_once_fill_exactly_eight_slots(cloud):
    """Placement's own check of capacity can lose this race on MariaDB."""
    cloud.only("r1-h1", "r2")

    servers = cloud.burst(*[cloud.later(vcpus=8)] * 10)

    assert statuses(servers) == ["ACTIVE"] * 8 + ["ERROR"] * 2
    assert set(cloud.vcpus_used().values()) == {16}


# Without a window, schedulers that keep up with Nova's API have little to batch.
@pytest.mark.long
@pytest.mark.settings({"holistic.batch_window": "5"})
def test_a_hundred_boots_at_once_are_batched_and_hold_up_nobody(cloud):
    boot = cloud.later("rack=spread", group=cloud.group())

    with ThreadPoolExecutor(1) as pool:
        burst = pool.submit(cloud.burst, *[boot] * 100)
        cloud.await_log("Placed on")
        strangers = cloud.boot(user=cloud.other)
        servers = burst.result()

    assert shape(servers) == [25] * 4
    assert statuses(servers) == ["ACTIVE"] * 100
    assert RESCHEDULED not in cloud.log
    placed = sorted(
        re.findall(r"(?m)^(.{23}).*instance: (.{36}).*batch of (\d+)", cloud.log)
    )
    batches = sum(1 / int(size) for _, _, size in placed) - len(strangers)
    print(f"{batches:.0f} batches")
    # Without batching there are 100. How many fewer depends on the machine's speed.
    assert round(batches) <= 80
    order = [server for _, server, _ in placed]
    overtaken = len(order) - 1 - order.index(strangers[0]["id"])
    print(f"the stranger overtook {overtaken}")
    assert overtaken >= 10


LIMITED = {
    "scheduler.max_placement_results": "2",
    "filter_scheduler.enabled_filters": (
        "ComputeFilter,AggregateInstanceExtraSpecsFilter"
    ),
    "holistic.relax_rules_on_evacuate": "1",
}


@pytest.mark.settings(LIMITED)
def test_the_one_valid_host_is_found_whatever_the_limit(cloud):
    """LP 1827628, 1777591 and 1805984."""
    last = SHAPE.hosts[-1]
    # With every other host disabled.
    anchor = cloud.put(last)

    assert hosts(cloud.boot(f"host:same_as={anchor['id']}")) == [last]
    assert hosts(cloud.boot(f"host:in={last}", user=cloud.admin)) == [last]
    # With a filter that passes no other, and no hint.
    cloud.label([last], ssd="true")
    specs = {"aggregate_instance_extra_specs:ssd": "true"}
    assert hosts(cloud.boot(flavor=cloud.admin.create_flavor(1, 512, 1, specs))) == [
        last
    ]


@pytest.mark.parametrize(
    "outcome",
    [
        pytest.param({"r1": 2, "r2": 2}, id="refused by default"),
        pytest.param(
            {"r1": 3, "r2": 3}, marks=pytest.mark.settings(LIMITED), id="relaxed"
        ),
    ],
)
def test_the_evacuation_of_a_dead_rack(cloud, outcome):
    """Kubernetes 115320."""
    cloud.only("r1-h1", "r2-h1", "r3-h1")
    servers = cloud.boot(
        "rack=spread", "rack:min_domains=3", group=cloud.group(), count=6
    )
    cloud.lose("r3-h1")

    cloud.act_at_once([s for s in servers if "r3" in racks([s])], "evacuate", {})

    assert racks(cloud.admin.wait(s["id"] for s in servers)) == outcome
