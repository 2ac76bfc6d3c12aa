"""Routed networks in a cloud file, and what each command makes of them."""

from collections import Counter

import pytest

from nova_holistic.model.errors import InputError
from nova_holistic.snapshot import reading, writing
from tests.maintenance.test_waves import maintain
from tests.rebalance.conftest import rebalance
from tests.tools.helpers import EXAMPLE, group, host, members, racks

__all__ = ["maintain", "rebalance"]

ROUTED = EXAMPLE.with_name("cloud-with-networks.yaml")
JSON = ("-f", "json")


def cloud(*servers, hosts=None, **free):
    """Each rack that ``free`` names is a segment of the network prod."""
    segments = [
        {"name": f"s-{rack}", "topology": {"rack": rack}, "free": count}
        for rack, count in free.items()
    ]
    return {
        "hosts": hosts or racks(3),
        "flavors": [{"name": "f", "vcpus": 1}],
        "networks": [{"name": "prod", "id": "id-1", "segments": segments}],
        "servers": list(servers),
    }


def on_prod(*hosts, group=None, **fields):
    servers = members(*hosts, group=group, networks=["prod"], **fields)
    return [each | {"name": f"web{nth}"} for nth, each in enumerate(servers)]


def free_addresses(command, path):
    rows = command("audit", "--cloud", path, *JSON).json["segments"]
    return {each["segment"]: each["free"] for each in rows}


@pytest.mark.parametrize("write", [writing.as_yaml, writing.as_json])
def test_a_file_is_the_same_when_written_and_read_again(command, save, write):
    path = save(written := write(reading.read(ROUTED)))

    assert write(reading.read(path)) == written
    assert free_addresses(command, path) == {"prod-r1": 12, "prod-r2": 3}


def test_a_server_that_is_deleted_from_a_written_file_frees_its_address(command, save):
    read = reading.read(ROUTED)
    read.servers = read.servers[1:]

    assert free_addresses(command, save(writing.as_json(read)))["prod-r1"] == 13


HEAD = """\
hosts: [{name: h1, topology: {rack: r1}}]
networks:
  - name: prod
    segments:
      - {name: a, hosts: h1}
"""
SERVER = "servers:\n  - name: s\n    host: h1\n    networks:\n      - "
FAULTS = {
    "      - {name: a}": "line 6: segments: 'a' is listed twice",
    "      - {name: b, hosts: [h2]}": "line 6: hosts: no host is named 'h2'",
    "      - {name: b, topology: {rack: R1}}": "line 6: rack: .* did you mean 'r1'",
    "      - {name: b, topology: {row: r1}}": "line 6: row: no host has this level",
    "      - {name: b, addresses: 5, free: 6}": "line 6: addresses: 5 are too few",
    "      - {name: b, free: 1, reserved: 1}": "line 6: free: give free or reserved",
    "      - {name: b, reserved: 1}": "line 6: reserved: it needs addresses",
    "    free: 3": "line 6: free: give it for each segment",
    "  - name: prod": "line 6: networks: 'prod' is listed twice",
    SERVER + "prd": "line 10: networks: no network is named 'prd'; did you mean 'prod'",
    SERVER + "{network: prod, segment: b}": "line 10: .* no segment is named 'b'",
    SERVER + "{segment: a}": "line 10: networks: network is missing",
    "      - {name: b, hosts: h1}\n" + SERVER + "prod": "line 11: .* give the segment",
    "  - {name: x, id: '1'}\n  - {name: x, id: '2'}\n" + SERVER + "x": "several net",
}


@pytest.mark.parametrize("text", FAULTS)
def test_a_fault_is_named_with_its_line(save, text):
    with pytest.raises(InputError, match=FAULTS[text]):
        reading.read(save(HEAD + text))


@pytest.mark.parametrize("name", [None, "g"])
def test_boots_take_the_last_addresses_and_then_are_refused(command, save, name):
    file = cloud(*on_prod(*[None] * 8, group=name), r1=1, r2=2, r3=4)

    result = command("simulate", save(file | {"groups": [group()]}), *JSON)

    placed = result.json["placements"]
    assert Counter(each["host"][:2] for each in placed) == {"r1": 1, "r2": 2, "r3": 4}
    for each in placed:
        assert each["networks"] == [
            {"network": "id-1", "segment": f"s-{each['host'][:2]}"}
        ]
    (refusal,) = result.json["refusals"]
    assert "ran out" in refusal["reason"]
    assert "segment s-r3 of network prod" in refusal["reason"]


def test_a_port_with_an_address_boots_on_its_full_segment(command, save):
    (server,) = on_prod(None)
    server["networks"] = [{"network": "prod", "segment": "s-r3"}]

    result = command("simulate", save(cloud(server, r1=9, r3=0)), *JSON)

    assert result.json["placements"][0]["host"].startswith("r3")


def test_an_evacuation_stays_on_its_segment_and_needs_no_address(command, save):
    path = save(cloud(*on_prod("r2-h1"), r1=9, r2=0))

    host_lost = command("simulate", path, "--fail", "r2-h1", *JSON).json
    rack_lost = command("simulate", path, "--fail", "rack=r2", *JSON).json

    assert [each["host"] for each in host_lost["placements"]] == ["r2-h2"]
    assert rack_lost["order_status"] == "none"
    assert (
        "must stay on segment s-r2 of network prod"
        in rack_lost["refusals"][0]["reason"]
    )


@pytest.mark.parametrize(
    ("addresses", "free", "options", "check"),
    [
        (5, 2, (), None),
        (5, 1, (), "nearly-full-segment"),
        (5, 0, (), "full-segment"),
        (4093, 411, (), None),
        (4093, 410, (), "nearly-full-segment"),
        (1, 1, (), None),
        (0, 0, (), None),
        (100, 50, ("--nearly-full", "50%"), "nearly-full-segment"),
        (100, 1, ("--nearly-full", "100"), None),
    ],
)
def test_the_audit_finds_segments_that_are_nearly_full(
    command, save, addresses, free, options, check
):
    file = cloud(r1=free)
    file["networks"][0]["segments"][0]["addresses"] = addresses

    result = command("audit", "--cloud", save(file), *options, *JSON)

    found = [(f["check"], f["subject"], f["hosts"]) for f in result.json["findings"]]
    assert found == ([(check, "s-r1", ["r1-h1", "r1-h2"])] if check else [])
    assert result.status == bool(check)


def test_a_segment_of_which_the_file_says_only_that_none_is_free_is_full(command, save):
    result = command("audit", "--cloud", save(cloud(r1=0)), *JSON)

    assert [each["check"] for each in result.json["findings"]] == ["full-segment"]


def test_the_audit_finds_a_server_that_its_segment_does_not_reach(command, save):
    right, wrong, off_network = on_prod("r1-h1", "r2-h1", "r3-h1")
    wrong["networks"] = [{"network": "prod", "segment": "s-r1"}]
    path = save(cloud(right, wrong, off_network, r1=9, r2=9))

    findings = command("audit", "--cloud", path, *JSON).json["findings"]

    assert [(each["check"], each["subject"]) for each in findings] == [
        ("off-segment", "web1"),
        ("off-segment", "web2"),
    ]
    assert "segment s-r1 of network prod" in findings[0]["message"]


def test_the_audits_table_and_page_list_the_segments(command, tmp_path):
    result = command("audit", "--cloud", ROUTED, "--html", page := tmp_path / "a.html")

    assert "12 of 253" in result.out
    assert "<td>prod-r1</td> <td>2</td> <td>12 of 253</td>" in page.read_text()
    assert "web-1 must stay on segment prod-r1 of network prod" in page.read_text()


@pytest.mark.parametrize(
    ("networks", "fits", "limit"),
    [
        ((), 48, "VCPU"),
        (("prod",), 5 + 16, "addresses on prod"),
        (("id-1", "prod"), 2 + 16, "addresses on prod"),
        (("wide",), 48, "VCPU"),
        (("prod", "small"), 3, "addresses on small"),
    ],
)
def test_capacity_counts_addresses(command, save, networks, fits, limit):
    file = cloud(r1=5, r2=100)
    file["networks"] += [{"name": "wide"}, {"name": "small", "free": 3}]
    options = [f"--network={each}" for each in networks]

    result = command("capacity", "--cloud", save(file), *options, *JSON)

    assert result.json["flavors"] == [
        {"name": "f", "fits": fits, "exact": True, "limit": limit}
    ]


def test_capacity_on_a_host_with_two_segments_has_the_addresses_of_both(command, save):
    file = cloud(r1=2)
    file["networks"][0]["segments"].append({"name": "b", "hosts": "r1-h1", "free": 3})

    result = command("capacity", "--cloud", save(file), "--network=prod", *JSON)

    assert result.json["flavors"][0]["fits"] == 5


def test_capacity_names_the_nearest_network(command):
    result = command("capacity", "--cloud", ROUTED, "--network", "prd")

    assert result.status == 2 and "did you mean 'prod'?" in result.err


def test_no_new_server_survives_the_loss_of_a_rack_that_is_its_segment(command, save):
    words = ("capacity", "--cloud", save(cloud(r1=99, r2=3)), "--network=prod", *JSON)

    (rack,) = command(*words, "--survive=rack").json["flavors"]
    (one_host,) = command(*words, "--survive=host").json["flavors"]

    assert (rack["fits"], rack["exact"]) == (0, True)
    assert rack["limit"] == "its segments do not reach beyond one rack"
    assert (one_host["fits"], one_host["exact"]) == (8 + 3, True)


def test_a_drain_moves_others_aside_to_keep_a_server_on_its_segment(rebalance):
    servers = [*on_prod("r1-h1", vcpus=4), *members("r1-h2", group=None, vcpus=6)]

    done = rebalance(cloud(*servers, r1=0, r2=9), "--drain", "r1-h1")

    assert done.end["web0"] == "r1-h2" and len(done.moves) == 2


@pytest.mark.parametrize(
    ("drain", "reason"),
    [
        ("rack=r1", "where no other host is in service"),
        ("r1-h1", "where no host that suits it has room: the nearest, r1-h2, lacks 2"),
    ],
)
def test_a_drain_names_the_segment_that_holds_a_server(rebalance, drain, reason):
    file = cloud(*on_prod("r1-h1", "r1-h2", vcpus=5), r1=9, r2=9)

    done = rebalance(file, "--drain", drain)

    assert not done.moves
    assert f"stay on segment s-r1 of network prod, {reason}" in done.reasons["web0"]


@pytest.mark.parametrize("scheduler", [{}, {"relaxed_groups": ["g"]}])
def test_a_rule_that_segments_keep_broken_is_reported_with_them(rebalance, scheduler):
    file = cloud(*on_prod("r1-h1", "r1-h2", group="g"), r1=9, r2=9)
    file |= {"groups": [group("rack=anti-affinity")], "scheduler": scheduler}

    done = rebalance(file, "--mend", "--restore-wishes")

    assert not done.moves
    assert "web0, web1 must stay on segment s-r1 of network prod" in done.reasons["g"]


def test_a_relaxed_group_breaks_its_rule_and_not_its_segment(rebalance):
    file = cloud(*on_prod("r1-h1", "r1-h2", group="g"), r1=9, r2=9)
    file["groups"] = [group("host=anti-affinity")]

    strict = rebalance(file, "--drain", "r1-h1")
    relaxed = rebalance(
        file | {"scheduler": {"relaxed_groups": "g"}}, "--drain", "r1-h1"
    )

    assert "segment s-r1 of network prod, and holistic:host" in strict.reasons["web0"]
    assert "relaxed_groups" in strict.remedies["web0"]
    assert relaxed.moves == [("web0", "r1-h1", "r1-h2")]


def test_wishes_are_restored_within_a_segment(rebalance):
    file = cloud(*on_prod("r2-h1", "r2-h1", group="g"), r1=9, r2=9)

    done = rebalance(file | {"groups": [group()]}, "--restore-wishes")

    assert sorted(done.end.values()) == ["r2-h1", "r2-h2"]


def test_each_wave_leaves_hosts_in_service_on_every_segment(maintain):
    names = [f"r1-h{nth}" for nth in range(1, 6)]
    wiring = {"a": names[:2], "b": names[2:4], "c": names[4:]}
    file = cloud(*on_prod(*names, vcpus=4), hosts=list(map(host, names)))
    file["networks"][0]["segments"] = [
        {"name": s, "hosts": h} for s, h in wiring.items()
    ]

    done = maintain(file)

    assert len(done.waves) == 2
    assert all(any({a, b} <= {*h} for h in wiring.values()) for _, a, b in done.moves)
    assert list(done.blocked) == ["r1-h5"]
    assert "segment c of network prod" in done.blocked["r1-h5"]["reason"]


@pytest.fixture
def without_networks():
    """A snapshot in which only Neutron's aggregates tell of segments."""
    hosts = [
        each | {"aggregates": [f"Neutron segment id {each['name'][:2]}"]}
        for each in racks(2)
    ]
    return {"hosts": hosts, "servers": members("r1-h1", group=None)}


def test_unknown_segments_give_no_all_clear(command, save, without_networks):
    path = save(writing.as_yaml(reading.read(save(without_networks))))

    result = command("audit", "--cloud", path, "--survive", "host", *JSON)

    checks = [each["check"] for each in result.json["findings"]]
    assert (result.status, checks) == (1, ["unknown-segments", "survival-unknown"])
    assert [each["what"] for each in result.json["left_out"]] == ["networks"]


def test_under_unknown_segments_a_server_stays_on_its_hosts(
    rebalance, without_networks
):
    assert rebalance(without_networks, "--drain", "r1-h1").moves[0][2] == "r1-h2"
    assert not rebalance(without_networks, "--drain", "rack=r1").moves


def test_an_aggregate_of_a_deleted_segment_holds_no_server(
    command, save, without_networks
):
    path = save(
        writing.as_yaml(reading.read(save(without_networks | {"networks": []})))
    )

    assert command("rebalance", "--cloud", path, "--drain", "rack=r1").status == 0
