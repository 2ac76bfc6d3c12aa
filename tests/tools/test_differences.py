"""What ``topology sync`` would change. tests/e2e runs it against Nova."""

import pytest

from nova_holistic.labelling import reading
from nova_holistic.labelling.changes import AggregateDiff
from nova_holistic.model.errors import InputError


def aggregate(name, *hosts, **metadata):
    return {"id": name, "name": name, "hosts": list(hosts), "metadata": metadata}


def ours(rack, *hosts):
    return aggregate(
        f"holistic-rack-{rack}", *hosts, rack=rack, holistic_managed="rack"
    )


def differ(save, rows, hosts, *aggregates, prune=False):
    listing = reading.read(save(f"host,rack\n{rows}", "hosts.csv"))
    return AggregateDiff(listing, dict.fromkeys(hosts), aggregates, prune)


def test_a_name_matches_in_any_case_and_with_or_without_its_domain(save):
    hosts = ["a.example", "b", "c.east", "c.west", "d.east"]

    found = differ(save, "A,r\nb.example,r\nc,r\nd.west,r", hosts)

    assert [change.host for change in found.changes] == ["a.example", "b"]
    assert found.unknown == ["c", "d.west"]


def test_a_name_that_is_taken_is_left_to_its_aggregate(save):
    theirs = aggregate("HOLISTIC-rack-r", "b")

    (change,) = differ(save, "a,r", ["a", "b"], theirs).changes

    assert change.joins.id is None and change.joins.name.startswith("holistic-rack-r-")


def test_only_pruning_takes_a_label_away(save):
    state = (
        "a,r\nblank,\naway,r\ntwin,r",
        ["a", "blank", "left", "twin.east", "twin.west"],
        ours("r", "a", "blank", "left", "away.example", "twin.east"),
    )

    kept, pruned = differ(save, *state), differ(save, *state, prune=True)

    assert not kept.changes and kept.absent == {"blank", "left"}
    assert [(c.host, c.domain) for c in pruned.changes] == [
        ("blank", None),
        ("left", None),
    ]


def test_the_default_zone_needs_no_aggregate(save):
    listing = reading.read(save("host,zone\na,nova\nb,az1", "hosts.csv"))

    (change,) = AggregateDiff(listing, {"a": "nova", "b": "nova"}, [], False).changes

    assert change.host == "b"


def test_netboxs_namesakes_matter_only_among_compute_hosts(save):
    rows = "Name,Site,Status,Rack\npdu,x,,a\npdu,x,,b\nh,x,,a"
    listing = reading.read(save(rows, "devices.csv"))

    assert AggregateDiff(listing, {"h": None}, [], False).unknown == ["pdu"]
    with pytest.raises(InputError, match="line 3: several devices are named pdu"):
        AggregateDiff(listing, {"pdu": None}, [], False)
