"""The benchmarks' cloud and their sums, where a mistake would give false figures."""

import json
from collections import Counter
from types import SimpleNamespace

import os_traits
import pytest
from nova import objects
from nova.virt import hardware

from benchmarks.bulk import realistic
from benchmarks.bulk.nodes import CELLS
from benchmarks.bulk.updates import Rotation
from benchmarks.speed import doomed
from benchmarks.speed.parts import SMALLEST_LARGE
from benchmarks.speed.timing import Boots
from nova_holistic.model import faults
from nova_holistic.model.plan import Refusal, Verdict


@pytest.fixture(scope="module")
def full():
    objects.register_all()
    return realistic.cloud(SMALLEST_LARGE, realistic.nearly_full)


def free(node, resource_class):
    return sum(i.free for i in node.inventories if i.resource_class == resource_class)


def room(node, amounts):
    """How many servers fit, for amounts of the basic classes."""
    pairs = zip(node.inventories, amounts, strict=False)
    return min(inventory.free // amount for inventory, amount in pairs)


def numa(node):
    return objects.NUMATopology.obj_from_db_obj(node.numa_topology)


def test_the_cloud_is_as_its_description_says(full):
    for node in full[: len(realistic.MIX)]:
        standard = set(node.traits) & set(os_traits.get_traits())
        assert len(standard) == 60
    assert Counter(node.cell for node in full) == dict.fromkeys(CELLS, len(full) / 2)
    assert sum(any(i.child for i in n.inventories) for n in full) == len(full) / 10
    disabled = [node for node in full if node.is_disabled]
    assert len(disabled) == len(full) / 50
    assert disabled == [n for n in full if "COMPUTE_STATUS_DISABLED" in n.traits]
    assert {realistic.model_of(node.name) for node in disabled} == set(realistic.MIX)


@pytest.mark.parametrize("nth", range(3))
def test_the_full_cloud_has_95_percent_of_each_class_in_use(full, nth):
    inventories = [node.inventories[nth] for node in full]
    used, left = sum(i.used for i in inventories), sum(i.free for i in inventories)

    assert used / (used + left) == pytest.approx(0.95, abs=0.005)


def test_filling_only_adds_to_a_host_and_never_overbooks_it(full):
    for before, after in zip(realistic.cloud(200), full, strict=False):
        assert before.traits == after.traits
        for old, new in zip(before.inventories, after.inventories, strict=True):
            assert 0 <= new.free <= old.free


def test_a_hosts_numa_cells_agree_with_its_inventories(full):
    for node in full[:30]:
        cells = numa(node).cells
        assert sum(len(cell.cpuset) for cell in cells) == node.size.vcpus
        assert sum(cell.avail_pcpus for cell in cells) == free(node, "PCPU")
        assert sum(cell.memory_usage for cell in cells) <= node.used.memory_mb
        pages = [each for cell in cells for each in cell.mempages]
        assert sum(each.total_kb for each in pages) == node.size.memory_mb * 1024
        assert json.loads(node.cpu_info)["features"]


def test_the_request_without_room_lacks_no_one_class_and_fits_an_empty_host(full):
    wanted = doomed.ROOM.request.amounts

    assert not any(room(node, wanted) for node in full)
    for nth, amount in enumerate(wanted):
        assert any(node.inventories[nth].free >= amount for node in full)
    assert any(room(node, wanted) for node in realistic.cloud(10, lambda _: 0.85))


def test_only_full_hosts_have_the_doomed_trait(full):
    marked = [node for node in full if realistic.FULLEST_TRAIT in node.traits]

    assert len(marked) > len(full) / 20
    assert not any(room(node, doomed.TRAIT.request.amounts) for node in marked)


def test_no_rack_but_the_cloud_holds_the_doomed_group(full):
    request, racks = doomed.RULE.request, Counter()
    for node in full:
        racks[node.rack] += room(node, request.amounts)

    assert 0 < max(racks.values()) < request.count < racks.total()


def test_the_doomed_pinned_server_fits_some_hosts_but_none_of_their_cells(full):
    def fits(request, node):
        vcpus, memory, _ = request.amounts
        specs = dict(request.extra_specs)
        flavor = objects.Flavor(vcpus=vcpus, memory_mb=memory, extra_specs=specs)
        wanted = hardware.numa_get_constraints(flavor, objects.ImageMeta.from_dict({}))
        return hardware.numa_fit_instance_to_host(numa(node), wanted, {})

    roomy = [n for n in full if free(n, "PCPU") >= doomed.NUMA.request.amounts.vcpus]

    assert not any(fits(doomed.NUMA.request, node) for node in roomy)
    assert any(fits(doomed.NUMA.eased, node) for node in roomy)


@pytest.mark.parametrize(
    ("verdict", "is_for_room"),
    [
        (Verdict.NO_ROOM, True),
        (Verdict.NO_CANDIDATES, True),
        (Verdict.OUT_OF_TIME, False),
    ],
)
def test_only_the_intended_fault_explains_a_refusal(verdict, is_for_room):
    fault = f"No valid host was found. {faults.describe(Refusal(verdict))}"

    assert doomed.ROOM.explains(fault) == is_for_room
    assert not doomed.RULE.explains(fault)


def test_a_rotation_takes_each_id_once_in_each_interval():
    rotation = Rotation(range(25), interval=10)

    runs = [run for tick in range(1, 41) for run in rotation.take(tick * 0.75)]

    assert [each for run in runs for each in run] == [*range(25)] * 3
    assert max(map(len, runs)) == 2 and rotation.taken == rotation.due


def test_a_rotation_leaves_out_what_is_long_overdue_and_counts_it():
    rotation = Rotation(range(100), interval=10)

    assert rotation.take(5) == [range(10)]
    assert (rotation.taken, rotation.due) == (10, 50)


@pytest.mark.parametrize(
    ("seconds", "is_met"),
    [([0.1] * 100, True), ([0.1] * 99, False), ([0.1] * 98 + [2, 2], False)],
)
def test_a_percentile_meets_its_goal_only_with_enough_quick_calls(seconds, is_met):
    boots = Boots(SimpleNamespace(hosts=1), None, seconds=seconds)

    assert boots.tail("Work", 1).goal.is_met == is_met
