"""``audit --survive``, and ``rebalance --survive``."""

import pytest

from nova_holistic.snapshot.evacuation_order import EvacuationPlanner, OrderStatus
from tests.rebalance.helpers import host, hosts, members, server
from tests.tools.helpers import EXAMPLE, group

THREE = hosts("r1-h1", "r2-h1", "r3-h1")


@pytest.fixture
def findings(command, save):
    def run(cloud, *words, level="rack"):
        result = command(
            "audit", "--cloud", save(cloud), "-f", "json", "--survive", level, *words
        )
        found = {
            f["subject"]: (f["check"], f["message"]) for f in result.json["findings"]
        }
        assert result.status == bool(found)
        return found

    return run


def test_a_cloud_with_room_has_no_finding(findings):
    assert (
        findings({"hosts": THREE, "servers": members("r1-h1", "r2-h1", group=None)})
        == {}
    )


def test_what_is_short_is_named(findings):
    servers = [server(f"s{n}", each["name"], 700) for n, each in enumerate(THREE)]

    found = findings({"hosts": THREE, "servers": servers})

    assert list(found) == ["rack r1", "rack r2", "rack r3"]
    assert found["rack r3"] == (
        "cannot-survive",
        "Not all its servers could be evacuated: the other hosts are 100 MEMORY_MB "
        "short (600 free, 700 needed).",
    )


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"zone": "az1"}, "pinned to the zone az1"),
        ({"extra_specs": {"trait:CUSTOM_GPU": "required"}}, "traits"),
        ({"extra_specs": {"hw:tpm_version": "2.0"}}, "emulated TPM"),
        ({"not_evacuable": "it has a share"}, "it has a share"),
    ],
)
def test_a_server_with_nowhere_to_go_is_named(findings, fields, words):
    cloud = {
        "hosts": [host("r1-h1", traits=["CUSTOM_GPU"]), host("r2-h1", zone="az2")],
        "servers": [server("db", "r1-h1", **fields)],
    }

    check, message = findings(cloud)["rack r1"]

    assert check == "cannot-survive" and words in message and "db" in message


def test_a_bare_metal_node_that_is_alone_on_its_host_cannot_be_lost(findings):
    nodes = hosts("r1-h1", "r2-h1", hypervisor_type="ironic")

    found = findings({"hosts": nodes, "servers": [server("s", "r1-h1")]})

    assert "bare metal" in found["rack r1"][1]


def test_a_rule_is_named_and_the_way_out_is_followed(findings):
    cloud = {
        "hosts": THREE,
        "groups": [group("rack=anti-affinity")],
        "servers": members("r1-h1", "r2-h1", "r3-h1"),
    }

    assert "holistic:rack=anti-affinity rules out" in findings(cloud)["rack r2"][1]
    assert not findings(cloud | {"scheduler": {"relax_rules_on_evacuate": True}})


def test_a_rack_affinity_group_needs_one_rack_for_all(findings):
    cloud = {"hosts": THREE, "groups": [group("rack=affinity")]}
    servers = members("r1-h1", "r1-h1", memory=400)
    assert not findings(cloud | {"servers": [*servers, server("a", "r2-h1", 300)]})

    servers += [server("a", "r2-h1", 300), server("b", "r3-h1", 300)]
    assert list(findings(cloud | {"servers": servers})) == ["rack r1"]


def test_policies_cells_and_disabled_hosts_count(findings, save):
    cloud = {"hosts": THREE[:2], "servers": [server("s", "r1-h1")]}
    policy = save('error(s) :- nova:servers(id=s, host_id="r2-h1")', "p.dl")

    assert "policy" in findings(cloud, "--policy", policy)["rack r1"][1]
    for fields in ({"cell": "other"}, {"enabled": False}, {"up": False}):
        assert "rack r1" in findings(
            cloud | {"hosts": [THREE[0], host("r2-h1", **fields)]}
        )


def test_a_host_with_no_rack_is_a_domain_of_its_own(findings):
    bare = {"name": "bare", "resources": {"MEMORY_MB": 9000}}

    found = findings({"hosts": [*THREE, bare], "servers": [server("s", "bare", 2000)]})

    assert found["host bare"][0] == "cannot-survive"


@pytest.mark.parametrize(
    "fields",
    [{"extra_specs": {"hw:numa_nodes": "2"}}, {"flavor": "gone", "resources": {}}],
)
def test_what_cannot_be_judged_is_no_pass(findings, fields):
    found = findings({"hosts": THREE, "servers": [server("s", "r1-h1", **fields)]})

    assert found["rack r1"][0] == "survival-unknown"


def test_disk_in_a_shared_pool_is_no_pass(findings, command, save):
    cloud = {
        "hosts": [host("r1-h1", shares_disk=True), host("r2-h1")],
        "servers": [server("s", "r1-h1")],
    }
    # With no image, it boots from a volume.
    assert not findings(cloud)
    cloud["servers"][0]["image"] = "debian"

    check, message = findings(cloud)["rack r1"]

    assert check == "survival-unknown" and "shared pools of disk" in message
    lost = command("simulate", save(cloud), "--fail", "rack=r1", "-f", "json")
    assert [each["what"] for each in lost.json["left_out"]] == ["size"]


@pytest.mark.parametrize("shares", [False, True])
def test_a_lack_of_disk_says_if_a_pool_was_not_counted(findings, shares):
    size = {"MEMORY_MB": 1000, "DISK_GB": 50}
    cloud = {
        "hosts": [
            host("r1-h1") | {"resources": size},
            host("r2-h1", shares_disk=shares),
        ],
        "servers": [server("s", "r1-h1", resources=size)],
    }

    assert ("shared pools of disk" in findings(cloud)["rack r1"][1]) == shares


def test_a_search_that_is_cut_short_is_no_pass(findings, monkeypatch):
    """Both greedy tries fail, and 600 + 200 + 200 and 500 + 250 + 250 fit."""
    sizes = (600, 500, 250, 250, 200, 200)
    cloud = {
        "hosts": [host("r1-h1", 2000), *THREE[1:]],
        "servers": [server(f"s{n}", "r1-h1", size) for n, size in enumerate(sizes)],
    }
    assert not findings(cloud)

    monkeypatch.setattr(EvacuationPlanner, "search", lambda *_: OrderStatus.CUT_SHORT)

    assert findings(cloud)["rack r1"][0] == "survival-unknown"


@pytest.mark.parametrize("level", ["rak", ""])
def test_a_level_that_does_not_exist_is_refused(command, level):
    assert command("audit", "--cloud", EXAMPLE, "--survive", level).status == 2


def test_servers_on_a_dead_host_are_a_finding(command, save):
    cloud = {
        "hosts": [host("r1-h1", up=False), host("r2-h1", up=False), host("r3-h1")],
        "servers": members("r1-h1", "r1-h1", group=None, status="ERROR"),
    }

    result = command("audit", "--cloud", save(cloud), "-f", "json")

    (finding,) = result.json["findings"]
    assert (finding["check"], finding["subject"]) == ("down-host", "r1-h1")
    assert "None0, None1" in finding["message"] and result.status == 1


@pytest.mark.parametrize("padding", [0, 100])
def test_moves_gather_the_room_that_a_large_server_would_need(
    rebalance, findings, padding
):
    names = ["r1-h1", "r2-h1", "r2-h2", "r3-h1", "r3-h2"]
    full = [f"p{n}-h1" for n in range(padding)]
    servers = [server("large", "r1-h1", 900)]
    servers += [server(f"small{n}", on, 200) for n, on in enumerate(names[1:])]
    servers += [server(f"on-{on}", on, 200) for on in full]
    cloud = {"hosts": hosts(*names) + hosts(*full, memory=400), "servers": servers}
    assert list(findings(cloud)) == ["rack r1"]

    done = rebalance(cloud, "--survive", "rack")

    assert len(done.moves) == 1 and done.plan["mended"] == ["rack r1: cannot-survive"]
    assert not findings(done.cloud)
    assert not rebalance(done.cloud, "--survive", "rack").moves


def test_no_server_moves_where_moves_cannot_help(rebalance):
    servers = [server(f"s{n}", THREE[n % 3]["name"], 350) for n in range(6)]

    done = rebalance({"hosts": THREE, "servers": servers}, "--survive", "rack")

    assert not done.moves and "100 MEMORY_MB short" in done.reasons["rack r1"]


UUID = "00000000-0000-4000-8000-000000000001"
ADDED = {
    "hosts": [host("r1-h1", host_class="c1"), host("r2-h1")],
    "eligibility": [{"name": "e1"}],
    "servers": [server("s", "r1-h1", eligibility="e1")],
}
UNSIZED = {"name": "other", "host": "r2-h1", "flavor": "gone"}


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"scheduler": {"constraints": ["acme"]}}, "constraint acme"),
        ({"scheduler": {"enabled_filters": ["AcmeFilter"]}}, "AcmeFilter"),
        ({"left_out": [{"what": "policies", "message": "No API."}]}, "No API"),
        ({"left_out": [{"what": "filters", "message": "Not run."}]}, "Not run"),
        ({"servers": [server("s", "r1-h1", image=UUID)]}, "missing for s"),
        ({"servers": [server("s", "r1-h1", 900), UNSIZED]}, "room on r2-h1"),
        (ADDED, "not run on r2-h1"),
    ],
)
def test_what_was_left_out_and_may_refuse_is_no_pass(findings, keys, words):
    cloud = {"hosts": THREE[:2], "servers": [server("s", "r1-h1")]}

    check, message = findings(cloud | keys)["rack r1"]

    assert check == "survival-unknown" and words in message


@pytest.mark.parametrize(
    "keys",
    [
        {"scheduler": {"costs": ["acme"]}},
        {"left_out": [{"what": "hosts", "message": "One is not mapped."}]},
    ],
)
def test_what_was_left_out_and_cannot_refuse_is_a_pass(findings, keys):
    assert not findings({"hosts": THREE, "servers": [server("s", "r1-h1")]} | keys)


def two_large_servers(**fields):
    """Each needs a move aside. The cloud is too large to try every sequence."""
    others = [f"p{n}-h1" for n in range(20)]
    servers = [server(f"large{n}", f"r1-h{n}", 900, **fields) for n in (1, 2)]
    servers += [server(f"on-{on}", on, 200) for on in others]
    return {"hosts": hosts("r1-h1", "r1-h2", *others), "servers": servers}


def test_evacuations_on_paper_do_not_count_as_moves(rebalance):
    words = (two_large_servers(), "--survive", "rack", "--max-moves")

    assert rebalance(*words, 2).plan["mended"] == ["rack r1: cannot-survive"]
    done = rebalance(*words, 1)
    assert not done.moves and "--max-moves" in done.remedies["rack r1"]


def test_room_is_made_for_servers_whose_numa_fit_is_unknown(rebalance):
    cloud = two_large_servers(extra_specs={"hw:numa_nodes": "2"})

    done = rebalance(cloud, "--survive", "rack")

    assert len(done.moves) == 2
    assert [each["problem"] for each in done.plan["unmended"]] == ["survival-unknown"]
