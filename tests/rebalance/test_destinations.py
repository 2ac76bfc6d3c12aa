"""Hosts that Nova would turn down: for their hypervisor, or for their GPUs."""

import pytest

from tests.rebalance.helpers import host, server


def qemu(name, version, kind="QEMU", **fields):
    return host(name, hypervisor_type=kind, hypervisor_version=version, **fields)


@pytest.mark.parametrize(
    ("other", "is_reached"),
    [
        (qemu("b", 8002000), True),
        (qemu("b", 9000000), True),
        (qemu("b", 8001000), False),
        (qemu("b", 9000000, "VMware vCenter Server"), False),
        (host("b"), True),
    ],
)
def test_a_server_goes_only_to_the_same_hypervisor_or_a_newer_one(
    rebalance, other, is_reached
):
    cloud = {"hosts": [qemu("a", 8002000), other], "servers": [server("s", "a")]}

    done = rebalance(cloud, "--drain", "a")

    assert done.end == {"s": "b" if is_reached else "a"}
    assert is_reached or "only to an older or another hypervisor" in done.reasons["s"]


def test_consolidation_fills_the_newer_host(rebalance, either_way):
    servers = [server("s", "new"), server("t", "old"), server("u", "old")]
    cloud = {"hosts": [qemu("old", 1), qemu("new", 2)], "servers": servers}

    assert set(rebalance(cloud, "--consolidate").end.values()) == {"new"}


def test_a_server_does_not_wait_on_a_host_that_it_could_not_leave(rebalance):
    """Only a swap mends this, and no server may stay on a spare host."""
    policy = """
        error(s) :- nova:servers(id=s, name="s", host_id="a")
        error(s) :- nova:servers(id=s, name="t", host_id="b")
        warning(s) :- nova:servers(id=s, host_id="new")
        warning(s) :- nova:servers(id=s, host_id="old")
    """
    cloud = {
        "hosts": [qemu("a", 1), qemu("b", 1), qemu("new", 2), qemu("old", 1)],
        "servers": [server("s", "a", 600), server("t", "b", 600)],
    }

    done = rebalance(cloud, policy=policy)

    assert done.end == {"s": "b", "t": "a"} and done.moves[0][2] == "old"


def with_gpus(name, *gpus):
    """Each is a trait, or a trait and how much of its one VGPU is taken."""
    gpus = [(each, 0) if isinstance(each, str) else each for each in gpus]
    root = {"name": name, "capacity": {"MEMORY_MB": 1000}, "traits": ["ROOT"]}
    children = [
        {"name": f"{n}", "capacity": {"VGPU": 1}, "used": {"VGPU": used}, "traits": t}
        for n, (t, used) in enumerate(gpus)
    ]
    return host(name) | {
        "resources": {"MEMORY_MB": 1000, "VGPU": len(gpus)},
        "traits": ["ROOT", *{trait for trait, _ in gpus}],
        "providers": [root, *children],
    }


def using_a_gpu(name, specs):
    resources = {"MEMORY_MB": 100, "VGPU": 1}
    return server(name, "a", extra_specs=specs, resources=resources)


@pytest.mark.parametrize(
    "specs",
    [
        {"trait:FAST": "required", "trait:ROOT": "required"},
        {"resources1:VGPU": "1", "trait1:FAST": "required"},
        {"trait:SLOW": "forbidden"},
        {"resources_gpu:VGPU": "1", "trait_gpu:SLOW": "forbidden"},
    ],
)
def test_only_the_gpus_with_the_right_trait_count_as_room(rebalance, either_way, specs):
    cloud = {
        "hosts": [
            with_gpus("a", *[("FAST", 1)] * 3),
            with_gpus("slow", "SLOW", "SLOW"),
            with_gpus("taken", ("FAST", 1), "SLOW", "SLOW"),
            with_gpus("mixed", "FAST", "SLOW", "SLOW"),
            with_gpus("fast", "FAST"),
        ],
        "servers": [using_a_gpu(name, specs) for name in "stu"],
    }

    done = rebalance(cloud, "--drain", "a")

    assert sorted(done.end.values()) == ["a", "fast", "mixed"]


def test_a_trait_counts_only_on_a_provider_that_the_server_would_use(rebalance):
    plain = server("plain", "a", extra_specs={"trait:SLOW": "forbidden"})
    needy = server("needy", "a", extra_specs={"trait:SLOW": "required"})
    cloud = {"hosts": [host("a"), with_gpus("b", "SLOW")], "servers": [plain, needy]}

    assert rebalance(cloud, "--drain", "a").end == {"plain": "b", "needy": "a"}


def test_simulate_counts_the_same_gpus(command, save):
    servers = [using_a_gpu(name, {"trait:FAST": "required"}) for name in "st"]
    hosts = [with_gpus("a", ("FAST", 1), ("FAST", 1)), with_gpus("b", "FAST", "SLOW")]
    path = save({"hosts": hosts, "servers": servers})

    found = command("simulate", path, "--fail", "a", "-f", "json").json

    assert len(found["placements"]) == len(found["refusals"]) == 1
