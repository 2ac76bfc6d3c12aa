"""A group's ``rules`` and a server's ``partition``, in a file and in the tools."""

from types import SimpleNamespace

import pytest

from nova_holistic.decision.request import Operation
from nova_holistic.live import group_records
from nova_holistic.live.service import CloudError
from nova_holistic.policy.policy_set import PolicySet
from nova_holistic.snapshot import reading, writing
from nova_holistic.snapshot.scheduler import SnapshotScheduler
from nova_holistic.snapshot.state import SnapshotState
from tests.tools.helpers import group, host, members, racks

DEALT = {"rack": "partition", "partitions": "2"}
SETTINGS = {"scheduler": {"topology_levels": ["rack"]}, "stored_groups": {}}
JSON = ("-f", "json")


def cloud_of(rules, *places, policy="soft-anti-affinity", **fields):
    return {
        "hosts": racks(3),
        "flavors": [{"name": "f", "vcpus": 4}],
        "groups": [group(policy=policy) | {"id": "G", "rules": rules, **fields}],
        "servers": members(*places),
    }


def test_rules_are_written_as_the_store_has_them(save):
    cloud = cloud_of(
        {"Rack": "Partition", "holistic:rack:in": ["R1", "r2, r9"]}, "r1-h1"
    )
    cloud["servers"][0]["partition"] = "Zone_A"

    written = writing.as_yaml(reading.read(save(cloud)))
    again = reading.read(save(written))

    assert again.groups[0].rules == {
        "holistic:rack": "partition",
        "holistic:rack:in": "r1,r2,r9",
    }
    assert again.servers[0].partition == "zone-a"


@pytest.mark.parametrize(
    ("of_group", "of_server", "message"),
    [
        ({"rules": {"rack": "sprad"}}, {}, "Did you mean spread?"),
        ({"rules": {"row": "spread"}}, {}, "Unknown key 'holistic:row'"),
        ({"rules": {"partition": "a"}}, {}, "is not a rule of a group"),
        ({"rules": {"partitions": "33"}}, {}, "from 1 to 32"),
        ({"rules": {"rack": "spread", "rack:in": "r1"}}, {}, "contradiction"),
        ({"rules": {"rack": "spread", "holistic:rack": "none"}}, {}, "contradictory"),
        ({"rules": ["rack=spread"]}, {}, "a mapping"),
        ({"hints": {"holistic:partition": "a"}}, {}, "belongs on a server"),
        ({}, {"partition": "a b"}, "letters, digits"),
        ({}, {"partition": "a", "group": None}, "it needs a group"),
    ],
)
def test_a_bad_entry_is_an_error(command, save, of_group, of_server, message):
    cloud = cloud_of({}, "r1-h1")
    cloud["groups"][0] |= of_group
    cloud["servers"][0] |= of_server

    result = command("audit", "--cloud", save(cloud))

    assert result.status == 2 and message in result.err, result.err


@pytest.mark.parametrize(
    ("cloud", "check", "message"),
    [
        (
            cloud_of({"rack": "spread"}, "r1-h1", "r1-h2"),
            "broken-rule",
            "The stored rule holistic:rack=spread is broken. By rack, it has 2 in r1.",
        ),
        (
            cloud_of({"rack:in": "r2"}, "r1-h1"),
            "broken-rule",
            "The stored rule holistic:rack:in=r2 is broken. By rack, it has 1 in r1.",
        ),
        (
            cloud_of(DEALT, "r1-h1", "r1-h2"),
            "broken-rule",
            "The stored rule holistic:rack=partition is broken. By rack, it has the "
            "partitions 1 and 2 in r1.",
        ),
        (
            cloud_of({"rack:in": "r1,r9"}),
            "invalid-rule",
            "The stored rule holistic:rack:in names 'r9', which is no rack of this "
            "cloud.",
        ),
        (
            cloud_of({}, skipped_rules=["Unknown key."]),
            "invalid-rule",
            "A stored rule is skipped. Unknown key.",
        ),
    ],
)
def test_the_audit_reports(command, save, tmp_path, cloud, check, message):
    page = tmp_path / "audit.html"

    result = command("audit", "--cloud", save(cloud), "--html", page, *JSON)

    found = [(each["check"], each["message"]) for each in result.json["findings"]]
    assert result.status == 1 and found == [(check, message)]
    assert f"1 {check}" in page.read_text()


def test_a_partition_in_several_racks_is_no_finding(command, save):
    cloud = cloud_of(DEALT, "r1-h1", "r2-h1", "r3-h1", "r3-h2")

    assert command("audit", "--cloud", save(cloud)).status == 0


def test_simulate_shows_the_partition_that_a_boot_is_dealt(command, save):
    path = save(cloud_of(DEALT, "r1-h1", None, None, None))

    placements = command("simulate", path, *JSON).json["placements"]

    found = sorted((each["partition"], each["host"][:2]) for each in placements)
    assert found[0] == ("1", "r1") and found[1] == found[2] != ("2", "r1")
    assert "(partition 2)" in command("simulate", path).out


def test_the_order_of_evacuations_tells_partitions_apart(command, save):
    cloud = cloud_of({"rack": "partition"}, *["r1-h1"] * 3)
    cloud["hosts"] = [host("r1-h1"), host("r2-h1", 2), host("r3-h1", 1)]
    for each, name in zip(cloud["servers"], "abb", strict=True):
        each["partition"] = name

    found = command("simulate", save(cloud), "--fail", "rack=r1", *JSON).json

    assert found["order_status"] == "found"
    assert {(each["partition"], each["host"]) for each in found["placements"]} == {
        ("a", "r3-h1"),
        ("b", "r2-h1"),
    }


def test_members_keep_their_partitions_while_they_are_moved_about(save):
    state = SnapshotState(reading.read(save(cloud_of(DEALT, *["r1-h1", "r2-h1"] * 2))))
    before, (first, second, *_) = state.partitions("G"), state.cloud.servers

    rows = state.row[first], state.row[second]
    state.move(first, rows[1])
    state.move(second, rows[0])

    assert state.partitions("G") == before
    assert SnapshotState(state.cloud.copy()).group("G").partitions == {
        each.name: name for each, name in before.items()
    }


def test_rewinding_a_boot_undoes_its_dealing(save):
    state = SnapshotState(reading.read(save(cloud_of(DEALT, "r1-h1", None))))
    old, new = state.cloud.servers

    SnapshotScheduler(state, PolicySet()).schedule([[new]], Operation.BOOT)
    assert (old.partition, new.partition) == ("1", "2")
    steps = state.rewind(0)
    assert (old.partition, new.partition) == (None, None)
    state.replay(steps)
    assert (old.partition, new.partition) == ("1", "2")


@pytest.mark.parametrize(
    ("hints", "fits"),
    [
        ("rack=partition partition=a", 12),
        ("rack=partition partitions=3", 12),
        ("rack=partition partitions=2", 9),
        ("rack=partition partitions=4", 3),
    ],
)
def test_capacity_for_a_new_group(command, save, hints, fits):
    words = (word for each in hints.split() for word in ("--hint", f"holistic:{each}"))

    result = command("capacity", "--cloud", save(cloud_of({})), *words, *JSON)

    (found,) = result.json["flavors"]
    assert (found["fits"], found["exact"]) == (fits, True)
    assert ("holistic:partitions" in found["limit"]) == (fits < 12)


@pytest.mark.slow
def test_capacity_that_leaves_each_partition_a_rack_to_go_to(command, save):
    words = ("--hint", "group=g", "--survive", "rack", *JSON)

    result = command("capacity", "--cloud", save(cloud_of(DEALT)), *words)

    assert result.json["flavors"][0]["fits"] == 8


def test_capacity_counts_no_server_that_would_be_refused_for_its_hints(command, save):
    path = save(cloud_of({"rack": "partition"}))

    result = command("capacity", "--cloud", path, "--hint", "group=g")

    assert result.status == 2 and "Add the hint holistic:partition=NAME" in result.err


class TestALiveSnapshot:
    @pytest.fixture
    def cloud(self, save):
        cloud = cloud_of({}, "r1-h1")
        cloud["servers"][0]["id"] = "S"
        return reading.read(save(cloud))

    def test_it_has_what_is_stored_now(self, cloud):
        rules = {"holistic:rack": "partition", "holistic:row": "spread"}
        now = {"stored_groups": {"G": {"rules": rules, "partitions": {"S": "a"}}}}

        group_records.add_to(cloud, SimpleNamespace(settings=lambda: now), SETTINGS)

        (entry,), (server,) = cloud.groups, cloud.servers
        assert entry.rules == {"holistic:rack": "partition"} and server.partition == "a"
        assert "holistic:row" in entry.skipped_rules[0] and not cloud.left_out

    def test_it_fails_if_the_store_does_meanwhile(self, cloud):
        def settings():
            raise CloudError("The store cannot be read.", 503)

        with pytest.raises(CloudError):
            group_records.add_to(cloud, SimpleNamespace(settings=settings), SETTINGS)

    @pytest.mark.parametrize("tool", ["audit", "rebalance", "capacity", "maintain"])
    def test_without_the_api_each_tool_says_so(self, cloud, command, save, tool):
        group_records.add_to(cloud, None, {"unavailable": "not in the catalog"})

        result = command(tool, "--cloud", save(writing.as_yaml(cloud)), *JSON)

        assert [each["what"] for each in result.json["left_out"]] == ["stored-rules"]
