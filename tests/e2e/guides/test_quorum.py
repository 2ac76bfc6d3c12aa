"""doc/quorum.rst."""

import pytest

from tests.e2e.harness import shape, statuses

long = pytest.mark.long

#: With one member a host, five members fit here only as 3, 1, 1.
ONE_LARGE_RACK = ("r1", "r2-h1", "r3-h1")


@pytest.fixture
def quorum(cloud, example):
    def boot(members):
        example("quorum.sh", "etcd", members)
        return cloud.admin.wait(each["id"] for each in cloud.demo.servers())

    return boot


@pytest.mark.parametrize(
    ("members", "expected"), [pytest.param(3, [1, 1, 1], marks=long), (5, [2, 2, 1])]
)
def test_no_rack_has_a_majority(cloud, quorum, members, expected):
    cloud.only("r1", "r2", "r3")

    assert shape(quorum(members)) == expected


@pytest.mark.parametrize(
    ("members", "places", "weaker_rule", "allowed"),
    [
        (3, ("r1", "r2"), "rack=spread", [2, 1]),
        pytest.param(5, ("r1", "r2"), "rack=spread", [3, 2], marks=long),
        pytest.param(5, ONE_LARGE_RACK, "rack:min_domains=3", [3, 1, 1], marks=long),
    ],
)
def test_the_example_refuses_the_majority_that_one_of_its_hints_allows(
    cloud, quorum, members, places, weaker_rule, allowed
):
    cloud.only(*places)

    refused = quorum(members)
    booted = cloud.boot(weaker_rule, group=cloud.group("anti-affinity"), count=members)

    assert statuses(refused) == ["ERROR"] * members
    assert "holistic:rack" in refused[0]["fault"]["message"]
    assert shape(booted) == allowed
