"""Plugins, filters and options in nova.conf."""

import os
import stat

import pytest

from tests.e2e.harness import failing, hosts, racks, shape

PLUGINS = {
    "holistic.constraints": "oversubscription,no_maintenance",
    "holistic.costs": "wishes,weighers,electricity",
    "holistic.cost_multipliers": "electricity:10",
    "filter_scheduler.enabled_filters": "ComputeFilter,NumInstancesFilter,"
    "ServerGroupAffinityFilter,ServerGroupAntiAffinityFilter,JsonFilter",
    "filter_scheduler.max_instances_per_host": "4",
}


@pytest.mark.settings(PLUGINS)
def test_a_third_partys_constraint_changes_a_placement(cloud):
    cloud.only("r1-h1", "r2-h1")
    cloud.fill("r2-h1", vcpus=12)
    assert hosts(cloud.boot(count=2)) == ["r1-h1"] * 2

    cloud.label(["r1-h1"], maintenance="planned")

    assert hosts(cloud.boot(count=2)) == ["r2-h1"] * 2
    assert "this cloud's maintenance plan" in cloud.refused(vcpus=8)


@pytest.mark.long
@pytest.mark.settings(PLUGINS)
def test_a_third_partys_cost_changes_a_placement(cloud):
    cloud.fill("r3-h2", vcpus=8)
    assert "r3-h2" not in hosts(cloud.boot(count=3))

    cloud.label(["r3-h2"], tariff="cheap")

    assert hosts(cloud.boot(count=3)) == ["r3-h2"] * 3


@pytest.mark.long
@pytest.mark.settings(PLUGINS)
def test_a_plan_is_replayed_through_the_filters(cloud):
    cloud.only("r1-h1", "r1-h2")
    group = cloud.group("soft-affinity")

    assert (
        cloud.refused(group=group, count=9) == "There are not enough hosts available."
    )
    placed = hosts(cloud.boot(group=group, count=6))
    assert max(map(placed.count, placed)) <= 4


@pytest.mark.settings(PLUGINS)
def test_a_filter_that_fails_gives_an_honest_fault(cloud):
    assert "met an error" in cloud.refused(hints={"query": "[not json"})


@pytest.mark.settings(PLUGINS)
def test_an_aggregate_tightens_the_allocation_ratio(cloud):
    cloud.only("r1-h1")
    cloud.label(["r1-h1"], cpu_allocation_ratio="0.5")

    assert cloud.refused(vcpus=4, count=3) == "There are not enough hosts available."
    assert len(cloud.boot(vcpus=4, count=2)) == 2
    assert cloud.refused() == "There are not enough hosts available."


LIMITS = {"holistic.max_racks_per_project": "2", "scheduler.max_placement_results": "2"}


@pytest.mark.long
@pytest.mark.settings(LIMITS)
def test_a_project_keeps_to_its_racks_even_in_a_burst(cloud):
    servers = cloud.burst(*[cloud.later(vcpus=16)] * 7)

    assert shape(servers) == [3, 3]
    assert "rack limit per project" in cloud.refused()
    assert len(cloud.boot(user=cloud.other)) == 1


@pytest.mark.settings(LIMITS)
def test_the_only_valid_host_is_found_past_placements_limit(cloud):
    for host in ("r1-h1", "r2-h2", "r4-h3"):
        assert hosts(cloud.boot(f"host:in={host}", user=cloud.admin)) == [host]
        cloud.admin.delete_all()


@pytest.mark.long
def test_a_solver_that_crashes_falls_back_or_refuses_honestly(
    cloud, tmp_path, monkeypatch
):
    crashing = tmp_path / "cbc"
    crashing.write_text("#!/bin/sh\nkill -SEGV $$\n")
    crashing.chmod(stat.S_IRWXU)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    cloud.configure({"holistic.solver": "COIN_CMD"})

    assert shape(cloud.boot("rack=spread", group=cloud.group(), count=6)) == [
        2,
        2,
        1,
        1,
    ]
    assert "solver failed" in cloud.refused(
        "rack=anti-affinity", group=cloud.group(), count=5
    )
    assert cloud.vcpus_used().total() == 6


@pytest.mark.settings({"scheduler.driver": "filter_scheduler"})
def test_the_stock_driver_rolls_back_to_ignoring_hints(cloud):
    servers = cloud.boot("rack=anti-affinity", group=cloud.group("affinity"), count=2)

    assert list(racks(servers).values()) == [2]


@pytest.mark.settings(PLUGINS)
@pytest.mark.parametrize(("ratio", "status"), [("0.5", "ERROR"), ("1.0", "ACTIVE")])
def test_no_alternate_has_a_ratio_that_placement_would_not_keep(cloud, ratio, status):
    cloud.only("r1-h1", "r1-h2")
    cloud.label(["r1-h1", "r1-h2"], cpu_allocation_ratio=ratio)

    (server,) = cloud.admin.wait(cloud.start(vcpus=8, metadata=failing()))

    assert server["status"] == status
