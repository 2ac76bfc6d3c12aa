"""A cloud like one in production: mixed hosts in two cells, unevenly used."""

import random
from collections.abc import Callable

import os_traits

from benchmarks.bulk import models
from benchmarks.bulk.models import HUGE_MB_PER_CORE, SOCKETS, THREADS, Model
from benchmarks.bulk.nodes import (
    CELLS,
    HOSTS_PER_RACK,
    ZONES,
    Aggregate,
    Amounts,
    BulkNode,
    Inventory,
)

#: The hosts take these in turn.
MIX = (
    *[models.STANDARD] * 4,
    *[models.STORAGE] * 2,
    models.DENSE,
    models.PINNED_1GB,
    models.PINNED_2MB,
    models.ACCELERATED,
)
#: The project that ``TENANT_AGGREGATE`` is for.
TENANT = "tenant"
ISOLATED_TRAIT = "CUSTOM_ISOLATED"
# Each has a twentieth of the hosts, and takes effect only with its prefilter.
TENANT_AGGREGATE = Aggregate("tenant", "filter_tenant_id", TENANT)
ISOLATED_AGGREGATE = Aggregate("isolated", f"trait:{ISOLATED_TRAIT}", "required")
#: The fullest tenth of the hosts have it.
FULLEST_TRAIT = "CUSTOM_LICENSED"

_FEWEST_RACKS = 3
_DISABLED_ONE_IN = 50
_ROOMY_SHARE = 0.05

#: Gives a host's free share from its rank, which is 0 for the emptiest and 1 for the
#: fullest.
Fill = Callable[[float], float]


def half_full(rank: float) -> float:
    return 0.8 - 0.6 * rank


def nearly_full(rank: float) -> float:
    """95% full in all. A few hosts have 15 to 30% free, and the others up to 8%."""
    if rank < _ROOMY_SHARE:
        return 0.3 - 0.15 * rank / _ROOMY_SHARE
    return 0.08 * (1 - rank) / (1 - _ROOMY_SHARE)


def cloud(count: int, fill: Fill = half_full) -> list[BulkNode]:
    """Make the hosts. Clouds of one size differ only in how much is used."""
    per_rack = max(1, min(HOSTS_PER_RACK, count // _FEWEST_RACKS))
    return [_node(number, number // per_rack, fill) for number in range(count)]


def model_of(host: str) -> Model:
    return MIX[int(host[1:]) % len(MIX)]


def _node(number: int, rack: int, fill: Fill) -> BulkNode:
    name, rng = f"h{number}", random.Random(number)
    model, rank = model_of(name), rng.random()
    # Flavors differ, so resources and sockets fill together only roughly.
    free = [fill(rank) * rng.uniform(0.95, 1.05) for _ in Amounts._fields]
    skew = rng.uniform(-0.15, 0.15)
    free_by_socket = (fill(rank) * (1 + skew), fill(rank) * (1 - skew))

    def used_by_socket(total: int) -> tuple[int, ...]:
        return tuple(round(total * (1 - share)) for share in free_by_socket)

    pinned_cores = used_by_socket(model.dedicated_cores)
    others = []
    free_devices: tuple[int, ...] = ()
    if model.dedicated_cores:
        total = SOCKETS * model.dedicated_cores
        others = [Inventory("PCPU", THREADS * total, THREADS * sum(pinned_cores))]
    if model.has_devices:
        others = [
            Inventory("VGPU", models.VGPUS_PER_GPU, used, child=f"_gpu{socket}")
            for socket, used in enumerate(used_by_socket(models.VGPUS_PER_GPU))
        ]
        pool = models.PCI_DEVICES_PER_POOL
        free_devices = tuple(pool - used for used in used_by_socket(pool))

    # The offset moves on, so that every model has its share of disabled hosts.
    turn, place = divmod(number, _DISABLED_ONE_IN)
    is_disabled = place == _DISABLED_ONE_IN - 1 - turn % len(MIX)
    aggregate = {3: TENANT_AGGREGATE, 7: ISOLATED_AGGREGATE}.get(
        number // len(MIX) % 20
    )
    marks = {
        os_traits.COMPUTE_STATUS_DISABLED: is_disabled,
        ISOLATED_TRAIT: aggregate == ISOLATED_AGGREGATE,
        FULLEST_TRAIT: rank > 0.9,
    }
    return BulkNode(
        name,
        f"r{rack}",
        f"az{rack % ZONES}",
        model.size,
        _used(model, free, sum(pinned_cores)),
        model.reserved,
        model.ratios,
        other_inventories=tuple(others),
        traits=model.processor.traits + tuple(t for t, has in marks.items() if has),
        other_aggregates=(aggregate,) if aggregate else (),
        cell=CELLS[rack % len(CELLS)],
        is_disabled=is_disabled,
        cpu_info=model.cpu_info,
        numa_topology=models.numa_topology(model, pinned_cores),
        pci_stats=models.pci_stats(free_devices),
    )


def _used(model: Model, free: list[float], pinned_cores: int) -> Amounts:
    """Only pinned servers use the huge pages. The others share the rest."""
    huge_mb = SOCKETS * model.dedicated_cores * HUGE_MB_PER_CORE
    size = model.size._replace(memory_mb=model.size.memory_mb - huge_mb)
    vcpus, memory, disk = (
        round(int((total - reserved) * ratio) * (1 - share))
        for total, reserved, ratio, share in zip(
            size, model.reserved, model.ratios, free, strict=True
        )
    )
    return Amounts(vcpus, memory + pinned_cores * HUGE_MB_PER_CORE, disk)
