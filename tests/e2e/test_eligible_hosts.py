"""The routes that tell the planning tools which hosts a server may use."""

import uuid

import pytest

from tests.e2e.api import failed, send
from tests.e2e.harness import SHAPE
from tests.e2e.restrictions import (
    INDEXED,
    RESTRICTED,
    ask_for_numa_node,
    flavor_with,
    give_numa_node,
    give_trait,
    image_with,
    site_filters,
)

__all__ = ["site_filters"]

restricted, indexed = pytest.mark.settings(RESTRICTED), pytest.mark.settings(INDEXED)
RACKS = SHAPE.rack_hosts
EVERY_HOST = set(SHAPE.hosts)


def eligible(cloud, servers=(), flavors=(), **more):
    body = {"servers": [each["id"] for each in servers], "flavors": list(flavors)}
    reply = send(cloud, "admin", "POST", "/v1/eligible-hosts", json=body | more)
    assert reply.ok, reply.text
    return reply.json()


def hosts_of(kind):
    if "hosts" in kind:
        return set(kind["hosts"])
    return EVERY_HOST - set(kind["excluded"])


def for_flavors(cloud, *requests):
    answer = eligible(cloud, flavors=requests)
    assert not answer["left_out"]
    found = {n: hosts_of(kind) for kind in answer["kinds"] for n in kind["flavors"]}
    return [found[n] for n in range(len(requests))]


def dry_run(cloud, server, host, *after):
    body = {"host": host, "after": [each["id"] for each in after]}
    path = f"/v1/servers/{server['id']}/dry-runs"
    return send(cloud, "admin", "POST", path, json=body).json()


@pytest.mark.parametrize(
    "_", [pytest.param("whole", marks=restricted), pytest.param("index", marks=indexed)]
)
def test_prefilters_traits_aggregates_and_filters_all_count(cloud, _):
    give_trait(cloud, "CUSTOM_FAST", "r1-h1", "r2-h2")
    give_trait(cloud, "CUSTOM_LICENSED", *RACKS["r4"])
    cloud.label(RACKS["r4"], **{"trait:CUSTOM_LICENSED": "required"})
    cloud.label(RACKS["r2"], ssd="true")
    cloud.label(["r3-h3"], filter_tenant_id="guest")
    cloud.upgrade_hypervisors("r1-h2")
    usual = EVERY_HOST - {*RACKS["r4"], "r3-h3"}

    def flavor(key, value):
        return {"flavor": flavor_with(cloud, {key: value})}

    small = {"flavor": "small"}
    cases = [
        (small, usual),
        (small | {"project_id": "guest"}, usual | {"r3-h3"}),
        (small | {"availability_zone": "az2"}, set(RACKS["r2"])),
        (small | {"image_properties": {"hw_architecture": "ppc64"}}, set()),
        (
            small | {"image_properties": {"trait:CUSTOM_FAST": "required"}},
            {"r1-h1", "r2-h2"},
        ),
        (flavor("trait:CUSTOM_FAST", "forbidden"), usual - {"r1-h1", "r2-h2"}),
        (flavor("trait:CUSTOM_LICENSED", "required"), set(RACKS["r4"])),
        (flavor("trait:CUSTOM_UNHEARD_OF", "required"), set()),
        (flavor("aggregate_instance_extra_specs:ssd", "true"), set(RACKS["r2"])),
        (flavor("capabilities:hypervisor_version", ">= 8003000"), {"r1-h2"}),
        (flavor("capabilities:host", "<in> -h1"), {"r1-h1", "r2-h1", "r3-h1"}),
    ]

    assert for_flavors(cloud, *(ask for ask, _ in cases)) == [to for _, to in cases]


@restricted
def test_a_move_keeps_its_image_and_zone_but_not_its_forced_host(cloud):
    give_trait(cloud, "CUSTOM_FAST", "r1-h1", "r2-h2", "r3-h1")
    image = image_with(cloud, {"trait:CUSTOM_FAST": "required"})
    servers = cloud.boot(
        user=cloud.admin, imageRef=image, availability_zone="az1:r1-h1"
    )

    (kind,) = eligible(cloud, servers)["kinds"]

    assert hosts_of(kind) == {"r1-h1", "r3-h1"} and not kind["needs_dry_run"]


@restricted
def test_room_groups_hints_and_dead_hosts_are_left_aside(cloud):
    cloud.fill("r1-h1")
    (first,) = cloud.boot(group=cloud.group("anti-affinity"))
    others = [
        *cloud.boot(hints={"different_host": [first["id"]]}),
        *cloud.boot("rack=affinity", group=cloud.group(), user=cloud.demo),
        *cloud.boot(user=cloud.other),
    ]
    cloud.lose("r2-h1")
    cloud.only("r1")

    (kind,) = eligible(cloud, [first, *others])["kinds"]

    assert len(kind["servers"]) == 4 and kind["excluded"] == []


@restricted
def test_bad_servers_and_flavors_are_left_out_and_the_rest_are_answered(cloud):
    good, damaged = cloud.boot(count=2)
    buried = {"id": failed(cloud, vcpus=64)}
    unknown = {"id": str(uuid.uuid4())}
    rename = "UPDATE request_specs SET instance_uuid = :b WHERE instance_uuid = :a"
    cloud._sql("nova_api", rename, a=damaged["id"], b=unknown["id"])
    try:
        servers = [damaged, buried, unknown, good]
        answer = eligible(cloud, servers, [{"flavor": "none"}, {"flavor": "small"}])
    finally:
        cloud._sql("nova_api", rename, b=damaged["id"], a=unknown["id"])

    reasons = {
        e.get("server", e.get("flavor")): e["reason"] for e in answer["left_out"]
    }
    assert reasons.keys() == {damaged["id"], buried["id"], unknown["id"], 0}
    assert "RequestSpec not found" in reasons[damaged["id"]]
    assert "no flavor" in reasons[0]
    assert [(k["servers"], k["flavors"], hosts_of(k)) for k in answer["kinds"]] == [
        ([good["id"]], [], EVERY_HOST),
        ([], [1], EVERY_HOST),
    ]


@restricted
def test_kinds_past_the_limit_are_listed_under_the_id_that_they_keep(cloud):
    flavors = [{"flavor": "small"}, {"flavor": "large"}]

    first, second = eligible(cloud, flavors=flavors, limit=1)["kinds"]
    (again,) = eligible(cloud, flavors=flavors[1:])["kinds"]

    assert "excluded" in first and second.keys() == {"id", "servers", "flavors"}
    assert again["id"] == second["id"] != first["id"]
    too_many = {"servers": [str(uuid.uuid4())] * 1001}
    reply = send(cloud, "admin", "POST", "/v1/eligible-hosts", json=too_many)
    assert reply.status_code == 400


@indexed
def test_counts_are_capacities_even_on_a_host_that_has_reached_its_own(cloud):
    cloud.label(["r1-h1"], max_instances_per_host="1")
    servers = cloud.boot(user=cloud.admin, host="r1-h1")

    answer = eligible(cloud, servers)

    assert hosts_of(answer["kinds"][0]) == EVERY_HOST
    assert {
        (each["max_instances"], each["max_io_ops"]): set(each["hosts"])
        for each in answer["capacities"]
    } == {(1, 30): {"r1-h1"}, (50, 30): EVERY_HOST - {"r1-h1"}}


@indexed
def test_an_out_of_tree_filter_runs_and_its_crash_costs_only_that_kind(cloud):
    flavors = [
        {"flavor": flavor_with(cloud, {"site:suffix": each})}
        for each in ("crash", "h2")
    ]

    answer = eligible(cloud, flavors=flavors)

    assert answer["left_out"] == [
        {"flavor": 0, "reason": "RuntimeError: the site's filter has crashed"}
    ]
    assert [hosts_of(kind) for kind in answer["kinds"]] == [
        {f"{rack}-h2" for rack in RACKS}
    ]


@restricted
def test_a_numa_kind_is_marked_and_may_use_any_host_that_has_numa_nodes(cloud):
    give_numa_node(cloud, "r2-h1", memory_mb=1)
    flavor = flavor_with(cloud, {"hw:numa_nodes": "1"})

    (kind,) = eligible(cloud, flavors=[{"flavor": flavor}])["kinds"]

    assert kind["needs_dry_run"] and kind["hosts"] == ["r2-h1"]


@pytest.mark.parametrize(
    "_", [pytest.param("whole", marks=restricted), pytest.param("index", marks=indexed)]
)
def test_a_dry_run_of_a_move_judges_numa_fit_after_earlier_arrivals(cloud, _):
    first, second = cloud.boot(user=cloud.admin, host="r1-h1", count=2)
    for server in (first, second):
        ask_for_numa_node(cloud, server)
    give_numa_node(cloud, "r2-h1", memory_mb=512)
    give_numa_node(cloud, "r2-h2", memory_mb=1024)
    give_numa_node(cloud, "r2-h3", memory_mb=2048)

    assert dry_run(cloud, first, "r2-h2")["hosts"] == ["r2-h2"]
    assert not dry_run(cloud, first, "r2-h1")["fits"]
    assert not dry_run(cloud, second, "r2-h2", first)["fits"]
    assert dry_run(cloud, second, "r2-h3", first)["fits"]
    assert dry_run(cloud, first, "moon")["errors"][0]["status"] == 400
    assert cloud.vcpus_used() == {"r1-h1": 2}


@restricted
def test_a_trait_counts_on_a_child_provider_and_on_a_shared_pool(cloud):
    placement = cloud.admin.placement
    roots = {each["name"]: each["uuid"] for each in cloud.providers()}

    def provider(*traits, **fields):
        body = {"name": str(uuid.uuid4()), **fields}
        made = placement.post("/resource_providers", json=body).json()
        cloud.undo.callback(placement.delete, f"/resource_providers/{made['uuid']}")
        give_trait(cloud, traits[0], made["name"])
        path = f"/resource_providers/{made['uuid']}"
        body = placement.get(f"{path}/traits").json() | {"traits": traits}
        return path, placement.put(f"{path}/traits", json=body).json()

    provider("CUSTOM_GPU_A", parent_provider_uuid=roots["r1-h2"])
    path, pool = provider("CUSTOM_NVME", "MISC_SHARES_VIA_AGGREGATE")
    generation = {"resource_provider_generation": pool["resource_provider_generation"]}
    shared = {"aggregates": [cloud.label(RACKS["r3"], pool="nvme")]}
    placement.put(f"{path}/aggregates", json=generation | shared)
    in_a_group = {"resources1:VGPU": "1", "trait1:CUSTOM_GPU_A": "required"}
    specs = [in_a_group, {"trait:CUSTOM_NVME": "required"}]

    answer = eligible(cloud, flavors=[{"flavor": flavor_with(cloud, s)} for s in specs])

    gpu, nvme = answer["kinds"]
    assert gpu["hosts"] == ["r1-h2"]
    assert nvme["hosts"] == RACKS["r3"] and nvme["needs_dry_run"]


@restricted
def test_a_pci_kind_is_marked_and_has_no_host_without_devices(cloud):
    flavor = flavor_with(cloud, {"pci_passthrough:alias": "nic:1"})

    (kind,) = eligible(cloud, flavors=[{"flavor": flavor}])["kinds"]

    assert kind["needs_dry_run"] and kind["hosts"] == []
