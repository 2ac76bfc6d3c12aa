import json
import random

import pytest
from nova.scheduler.filters.pci_passthrough_filter import PciPassthroughFilter

from nova_holistic.scheduler.index import pci
from nova_holistic.scheduler.index.pci import PciTable
from nova_holistic.shortlist.arrays import UNLIMITED
from tests.scheduler.filtering import filled, fit_in_turn, host_state, request
from tests.scheduler.hardware import GPU, NIC, pci_host, pci_requests, pool, row

MOST = 5
FILTER = PciPassthroughFilter()
POOLS = [
    GPU,
    GPU | {"product_id": "20b5", "live_migratable": "true"},
    NIC | {"dev_type": "type-VF", "parent_ifname": "ens1"},
    NIC | {"dev_type": "type-VF", "physical_network": "b", "trusted": "true"},
    NIC | {"dev_type": "type-VF", "remote_managed": "true"},
    NIC | {"dev_type": "type-PF"},
    NIC | {"dev_type": "vdpa"},
]
SPECS = [
    [GPU],
    [{"vendor_id": "10DE"}],
    [GPU, GPU | {"product_id": "20b5"}],
    [{"vendor_id": "10de", "live_migratable": "true"}],
    [{"resource_class": "CUSTOM_GPU", "traits": "CUSTOM_FAST"}],
    [{"physical_network": "a"}],
    [{"physical_network": "a", "parent_ifname": "ens1"}],
    [{"physical_network": "b", "trusted": "True"}],
    [{"physical_network": "a", "remote_managed": "True"}],
    [{"physical_network": "a", "dev_type": "type-PF"}],
    [{"physical_network": "a", "dev_type": "vdpa"}],
]


def server(*needs):
    return request(pci_requests=pci_requests(*needs))


@pytest.mark.parametrize(("requests", "equal"), [(1, 1), (2, 0.95), (3, 0.95)])
def test_room_is_never_below_novas_and_seldom_above(requests, equal):
    rng = random.Random(requests)
    hosts = [
        pci_host(*(pool(rng.choice(POOLS), rng.randint(0, 6)) for _ in range(pools)))
        for pools in range(0, 16, 2)
    ]
    table, pairs = filled(PciTable, hosts), []
    for first in SPECS * requests:
        specs = [first, *rng.choices(SPECS, k=requests - 1)]
        spec = server(*((each, rng.randint(1, 2)) for each in specs))
        novas = [fit_in_turn(FILTER, node, spec, MOST) for node in hosts]
        pairs += zip(table.room(spec).clip(max=MOST).tolist(), novas, strict=True)

    assert all(ours >= novas for ours, novas in pairs)
    assert sum(ours == novas for ours, novas in pairs) >= equal * len(pairs)
    assert {novas for _, novas in pairs} >= {0, 1, 2}


def test_requests_compete_for_the_same_devices():
    table = filled(PciTable, [pci_host(pool(GPU, 3))])

    assert table.room(server(([GPU], 2), ([{"vendor_id": "10de"}], 2))).tolist() == [0]


def test_devices_in_placement_are_counted_over_all_their_providers():
    pools = [pool(GPU, 1), pool(GPU, 1)]
    spec = server(([GPU | {"resource_class": "CUSTOM_GPU", "rp_uuids": "old"}], 2))
    (asked,) = spec.pci_requests.requests
    state = host_state(pci_host(*pools))
    mappings = {f"{asked.request_id}-{n}": [p["rp_uuid"]] for n, p in enumerate(pools)}
    state.allocation_candidates = [{"mappings": mappings}]

    assert FILTER.host_passes(state, spec)
    assert filled(PciTable, [pci_host(*pools)]).room(spec).tolist() == [1]


def test_nova_is_asked_once_for_each_kind_of_pool():
    table = filled(PciTable, [pci_host(pool(GPU, n)) for n in range(1, 20)])
    pci._serves.cache_clear()
    table.room(server(([GPU], 1)))

    assert pci._serves.cache_info().misses == 1


@pytest.mark.parametrize(
    ("text", "room", "devices"),
    [
        (None, 0, 0),
        (pci_host().pci_stats, 0, 0),
        (pci_host(pool(GPU, 2), pool(NIC, 3)).pci_stats, 2, 5),
        (json.dumps([pool(GPU, 2), pool(GPU, 1)]), 3, 3),
        (json.dumps(pool(GPU, 2)), 2, 2),
        ('{"pools": 2}', UNLIMITED, 0),
    ],
    ids=["nothing", "no pools", "objects", "old list", "old pool", "unknown"],
)
def test_each_stored_format_is_read(text, room, devices):
    table = filled(PciTable, [row(pci_stats=text)])

    assert table.room(server(([GPU], 1))).tolist() == [room]
    assert table.devices.tolist() == [devices]


def test_a_server_without_devices_has_no_limit():
    table = filled(PciTable, [row()])

    assert table.room(request()) is None
    assert table.room(server()) is None


def test_a_write_tells_whether_a_figure_has_changed():
    table = filled(PciTable, [pci_host(pool(NIC, 1), pool(GPU, 2))])

    assert not table.write([0], [pci_host(pool(GPU, 2), pool(NIC, 1))])
    assert table.write([0], [pci_host(pool(NIC, 1))])
    assert table.room(server(([GPU], 1))).tolist() == [0]


def test_an_extended_table_is_a_copy_whose_new_rows_are_unknown():
    table = filled(PciTable, [pci_host(pool(GPU, 2))])
    longer = table.extended(2)
    longer.write([0], [pci_host(pool(GPU, 1))])

    assert table.room(server(([GPU], 1))).tolist() == [2]
    assert longer.room(server(([GPU], 1))).tolist() == [1, UNLIMITED]
