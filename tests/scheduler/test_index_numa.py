import json
import random

import pytest
from nova import objects
from nova.scheduler.filters.numa_topology_filter import NUMATopologyFilter
from nova.virt import hardware

from nova_holistic.scheduler.index.numa import NumaTable
from nova_holistic.scheduler.index.pci import PciTable
from nova_holistic.shortlist.arrays import UNLIMITED
from tests.scheduler.filtering import filled, fit_in_turn, request
from tests.scheduler.hardware import (
    GIB,
    GPU,
    NIC,
    cell,
    numa_host,
    pci_host,
    pci_requests,
    pool,
    row,
)

MOST = 4
FILTER = NUMATopologyFilter()
PINNED = {"cpu_policy": "dedicated"}


def server(vcpus=2, memory=GIB, **extra_specs):
    extra_specs = {f"hw:{key}": str(value) for key, value in extra_specs.items()}
    flavor = objects.Flavor(vcpus=vcpus, memory_mb=memory, extra_specs=extra_specs)
    image = objects.ImageMeta(properties=objects.ImageMetaProps())
    return request(flavor, hardware.numa_get_constraints(flavor, image))


def random_host(rng):
    threads, sizes = rng.choice([1, 2, 2, 4]), rng.choice([[], [2048], [GIB**2, 2048]])
    uses_vcpu_pin_set = rng.random() < 0.2

    def random_cell(nth):
        dedicated = rng.choice([0, 4, 8, 8])
        pages = {
            size: [GIB * rng.choice(c) for c in ([2, 3, 5], [0, 0, 1, 2], [0, 0, 1])]
            for size in [*sizes, 4]
        }
        pinned = rng.sample(range(dedicated), rng.randint(0, dedicated // 2))
        made = cell(nth, rng.choice([0, 2, 4]), dedicated, threads, pinned, pages)
        made.cpu_usage = rng.randint(0, 4)
        if uses_vcpu_pin_set:
            made.cpuset = made.pcpuset
        return made

    return numa_host(
        *map(random_cell, range(rng.choice([0, 1, 1, 2, 2, 2, 3, 4]))),
        cpu_ratio=rng.choice([1.0, 1.7, 4.0]),
        ram_ratio=rng.choice([0.9, 1.0, 1.5]),
    )


def random_server(rng, is_plain):
    cells = rng.choice([1, 1, 2] if is_plain else [1, 2, 2, 3])
    cpus, memory = (
        [rng.randint(2, 3)] * cells,
        [rng.choice([512, GIB, 3 * GIB])] * cells,
    )
    policy = rng.choice(["shared", "dedicated", "dedicated", "mixed"])
    specs = {"numa_nodes": cells, "cpu_policy": policy}
    if page_size := rng.choice([None, None, "small", "large", "any", "2MB", "1GB"]):
        specs["mem_page_size"] = page_size
    if not is_plain:
        cpus = [rng.randint(2, 4) for _ in cpus]
        memory = [rng.choice([511, 512, GIB, 2 * GIB]) for _ in memory]
        for n in range(cells):
            specs[f"numa_cpus.{n}"] = f"{sum(cpus[:n])}-{sum(cpus[: n + 1]) - 1}"
            specs[f"numa_mem.{n}"] = memory[n]
        if policy != "shared":
            specs["cpu_thread_policy"] = rng.choice(["prefer", "isolate", "require"])
    if policy == "mixed":
        specs["cpu_dedicated_mask"] = ",".join(str(sum(cpus[:n])) for n in range(cells))
    if policy == "dedicated" and rng.random() < 0.3:
        specs["emulator_threads_policy"] = "isolate"
    return server(sum(cpus), sum(memory), **specs)


def compare(is_plain, seed=0, requests=40):
    """Pairs of the table's room and Nova's."""
    rng = random.Random(seed)
    hosts = [random_host(rng) for _ in range(40)]
    table, pairs = filled(NumaTable, hosts), []
    for _ in range(requests):
        spec = random_server(rng, is_plain)
        room = table.room(spec).clip(max=MOST).tolist()
        for n in rng.sample(range(len(hosts)), 5):
            pairs.append((room[n], fit_in_turn(FILTER, hosts[n], spec, MOST)))
    return pairs


@pytest.mark.parametrize(("is_plain", "equal"), [(True, 0.98), (False, 0.9)])
def test_room_is_never_below_novas_and_seldom_above(is_plain, equal):
    pairs = compare(is_plain)

    assert all(ours >= novas for ours, novas in pairs)
    assert sum(ours == novas for ours, novas in pairs) >= equal * len(pairs)
    assert {novas for _, novas in pairs} >= {0, 1, 2}


HUGE = {4: (GIB, 0, 0), 2048: (4 * GIB, GIB, GIB), GIB**2: (GIB, 0, 0)}
UNEVEN = {
    "numa_cpus.0": "0",
    "numa_cpus.1": "1-3",
    "numa_mem.0": 512,
    "numa_mem.1": 512,
}
ISOLATE = PINNED | {"cpu_thread_policy": "isolate"}
REQUIRE = PINNED | {"cpu_thread_policy": "require"}
CASES = {
    "no topology": (row(), server(**PINNED), 0),
    "too few cells": (numa_host(cell()), server(numa_nodes=2), 0),
    "free CPUs in different cells": (
        numa_host(cell(0, pinned=[0, 1]), cell(1, pinned=[0, 1])),
        server(3, **PINNED),
        0,
    ),
    "one roomy cell of two": (
        numa_host(cell(0, dedicated=16), cell(1, pinned=[0, 1, 2])),
        server(numa_nodes=2, **PINNED),
        1,
    ),
    "sixteen cells": (
        numa_host(*(cell(n, dedicated=2 * (n > 9)) for n in range(16))),
        server(4, numa_nodes=2, **PINNED),
        3,
    ),
    "uneven guest cells that only one host cell takes": (
        numa_host(cell(0), cell(1, dedicated=0)),
        server(4, numa_nodes=2, **PINNED, **UNEVEN),
        0,
    ),
    "a CPU for the emulator": (
        numa_host(cell()),
        server(emulator_threads_policy="isolate", **PINNED),
        1,
    ),
    "isolate with threads": (numa_host(cell()), server(**ISOLATE), 0),
    "isolate without threads": (numa_host(cell(threads=1)), server(**ISOLATE), 2),
    "isolate with vcpu_pin_set": (
        numa_host(cell(shared=0, cpuset={0, 1, 2, 3})),
        server(**ISOLATE),
        1,
    ),
    "require with no free pair": (numa_host(cell(pinned=[0, 2])), server(**REQUIRE), 0),
    "used and reserved pages": (
        numa_host(cell(pages=HUGE)),
        server(mem_page_size="2MB"),
        2,
    ),
    "large pages of two sizes": (
        numa_host(cell(pages=HUGE)),
        server(mem_page_size="large"),
        3,
    ),
    "part of a page": (
        numa_host(cell(pages=HUGE)),
        server(1, 512, mem_page_size="1GB"),
        0,
    ),
    "overcommitted memory": (
        numa_host(cell(), ram_ratio=1.5),
        server(1, 2 * GIB, numa_nodes=1),
        3,
    ),
    "more memory than the cell": (
        numa_host(cell(), ram_ratio=2.0),
        server(1, 5 * GIB, numa_nodes=1),
        0,
    ),
    "more CPUs than the cell": (numa_host(cell()), server(5, numa_nodes=1), 0),
}


@pytest.mark.parametrize(("node", "spec", "room"), CASES.values(), ids=CASES)
def test_room_is_novas(node, spec, room):
    assert filled(NumaTable, [node]).room(spec).tolist() == [room]
    assert fit_in_turn(FILTER, node, spec, room + 1) == room


def with_devices(node, spec, device_cells, policy):
    """The tables' room and Nova's, where the node has four GPUs in each such cell."""
    pools = [pool(GPU, 4) | {"numa_node": each} for each in device_cells]
    node.pci_stats = pci_host(*pools, pool(NIC, 4) | {"numa_node": 1}).pci_stats
    spec.pci_requests = pci_requests(([GPU], 1))
    spec.pci_requests.requests[0].numa_policy = policy
    room = filled(NumaTable, [node]).room(spec, filled(PciTable, [node]).cells(spec))
    return min(MOST, *room), fit_in_turn(FILTER, node, spec, MOST)


@pytest.mark.parametrize(
    ("device_cells", "policy", "room"),
    [
        ([0], None, 0),
        ([0], "required", 0),
        ([0], "preferred", 2),
        ([0], "socket", 2),
        ([0, 1], "required", 2),
        ([0, None], "legacy", 2),
    ],
)
def test_a_full_cell_makes_its_devices_useless(device_cells, policy, room):
    node = numa_host(cell(0, pinned=range(4)), cell(1))

    assert with_devices(node, server(**PINNED), device_cells, policy) == (room, room)


def test_a_cell_whose_id_has_no_bit_keeps_its_devices():
    node = numa_host(cell(0, pinned=range(4)), cell(252))

    assert with_devices(node, server(**PINNED), [252], "required") == (2, 2)


def test_room_beside_devices_is_never_below_novas():
    rng = random.Random(0)
    pairs = [
        with_devices(
            random_host(rng),
            random_server(rng, is_plain=rng.random() < 0.7),
            rng.sample([0, 1, 2, None], rng.randint(1, 2)),
            rng.choice([None, "legacy", "required", "preferred", "socket"]),
        )
        for _ in range(80)
    ]

    assert all(ours >= novas for ours, novas in pairs)
    assert any(novas for _, novas in pairs)


def test_a_server_without_a_topology_has_no_limit():
    assert filled(NumaTable, [row()]).room(server()) is None


@pytest.mark.parametrize(
    "text",
    [
        "not JSON",
        '{"cells": [{"id": 0, "cpus": "0-3", "mem": {"total": 4096, "used": 0}}]}',
        numa_host(cell()).numa_topology.replace('"1.5"', '"1.3"'),
        numa_host(cell(mempages=[])).numa_topology,
        numa_host(cell(0), cell(1, pages=HUGE)).numa_topology,
    ],
    ids=["text", "before objects", "old cell", "no pages", "different page sizes"],
)
def test_a_topology_that_is_not_understood_is_left_to_the_filter(text):
    table = filled(NumaTable, [numa_host(cell())])

    assert table.write([0], [row(text)])
    assert table.room(server(**PINNED)).tolist() == [UNLIMITED]


def test_a_write_tells_whether_a_figure_has_changed():
    table = filled(NumaTable, [numa_host(cell())])

    assert not table.write([0], [numa_host(cell())])
    assert not table.write([0], [numa_host(cell(socket=1))])
    assert table.write([0], [numa_host(cell(), cpu_ratio=1.0)])
    assert table.room(server(numa_nodes=1)).tolist() == [2]


def test_unchanged_text_is_not_parsed_again(monkeypatch):
    node = numa_host(cell())
    table = filled(NumaTable, [node])
    monkeypatch.setattr(json, "loads", lambda _: pytest.fail("Parsed again."))

    assert not table.write([0], [node])


def test_nodes_that_are_reconfigured_leave_the_others_as_they_were():
    rng = random.Random(0)
    choices = [row(), row("not JSON"), *(random_host(rng) for _ in range(12))]
    nodes = rng.choices(choices, k=60)
    table, spec = filled(NumaTable, nodes), server(1, 512, **PINNED)

    for n in rng.choices(range(len(nodes)), k=300):
        nodes[n] = rng.choice(choices)
        table.write([n], [nodes[n]])

    assert table.room(spec).tolist() == filled(NumaTable, nodes).room(spec).tolist()


def test_an_extended_table_is_a_copy_whose_new_rows_are_unknown():
    table = filled(NumaTable, [numa_host(cell()), numa_host(cell())])
    longer = table.extended(3)
    longer.write([0], [row()])

    assert table.room(server(**PINNED)).tolist() == [2, 2]
    assert longer.room(server(**PINNED)).tolist() == [0, 2, UNLIMITED]
