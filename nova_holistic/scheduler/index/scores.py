"""Nova's own weighers, applied to every node at once."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from nova.scheduler.weights import (
    affinity,
    compute,
    cpu,
    cross_cell,
    disk,
    hypervisor_version,
    image_props,
    io_ops,
    metrics,
    num_instances,
    pci,
    ram,
)
from oslo_config import cfg

from nova_holistic.model.settings import DEFAULTS, Settings
from nova_holistic.scheduler.index.labels import NodeAggregates
from nova_holistic.scheduler.index.table import Column, NodeTable
from nova_holistic.shortlist.arrays import Integers, Mask, Vector

#: For each weigher, its lowest and highest raw weight in the whole cloud.
Ranges = Mapping[Any, tuple[float, float]]


class CloudScale(NamedTuple):
    """What is needed to weigh a shortlist as if the whole cloud were weighed."""

    ranges: Ranges
    #: Added to each node's score, by its UUID.
    jitter: Mapping[str, float]


def _free_ram(table: NodeTable) -> Vector:
    total, used = table.columns[Column.TOTAL + 1], table.columns[Column.USED + 1]
    free: Vector = total - used - table.unreported("MEMORY_MB")
    return free


def _free_vcpus(table: NodeTable) -> Vector:
    capacity, used = table.columns[Column.CAPACITY], table.columns[Column.USED]
    free: Vector = capacity - used - table.unreported("VCPU")
    return free


def _free_disk(table: NodeTable) -> Vector:
    total, used = table.columns[Column.TOTAL + 2], table.columns[Column.USED + 2]
    least = np.minimum(total - used, table.columns[Column.LEAST_DISK])
    free: Vector = 1024 * (least - table.unreported("DISK_GB"))
    return free


_RAW: dict[type, Callable[[NodeTable], Any]] = {
    ram.RAMWeigher: _free_ram,
    cpu.CPUWeigher: _free_vcpus,
    disk.DiskWeigher: _free_disk,
    io_ops.IoOpsWeigher: lambda table: table.columns[Column.IO_OPS],
    num_instances.NumInstancesWeigher: lambda table: table.columns[Column.INSTANCES],
    compute.BuildFailureWeigher: lambda table: table.columns[Column.FAILED_BUILDS],
    hypervisor_version.HypervisorVersionWeigher: lambda table: table.columns[
        Column.HYPERVISOR_VERSION
    ],
    pci.PCIWeigher: lambda table: (
        pci.MAX_DEVS - np.minimum(table.pci.devices, pci.MAX_DEVS - 1)
    ),
}
# The shortlist itself follows the group's policy, and a moving server's cell.
_HANDLED_BY_SHORTLIST = (
    affinity.ServerGroupSoftAffinityWeigher,
    affinity.ServerGroupSoftAntiAffinityWeigher,
    cross_cell.CrossCellWeigher,
)


def safety_weighers(weighers: Iterable[Any]) -> list[Any]:
    """The weighers that keep a server off failing hosts, and a resize in its cell."""
    safety = (compute.BuildFailureWeigher, cross_cell.CrossCellWeigher)
    return [weigher for weigher in weighers if isinstance(weigher, safety)]


def can_estimate(weigher: Any) -> bool:
    """Whether the index can tell what this weigher will think of a node."""
    if type(weigher) is metrics.MetricsWeigher:
        return not weigher.setting
    if type(weigher) is image_props.ImagePropertiesWeigher:
        return not cfg.CONF.filter_scheduler.image_props_weight_multiplier
    return type(weigher) in _RAW or type(weigher) in _HANDLED_BY_SHORTLIST


def can_estimate_costs(settings: Settings, weighers: Iterable[Any]) -> bool:
    """Whether the index can tell how the solver will rank the hosts."""
    has_usual_costs = set(settings.costs) <= set(DEFAULTS.costs)
    return has_usual_costs and all(map(can_estimate, weighers))


def estimate(
    labels: NodeAggregates, weighers: list[Any], among: Mask, source_cell: int | None
) -> tuple[Vector, Ranges]:
    """Each node's score, normalised as Nova would over the nodes ``among``."""
    score, ranges = np.zeros(len(labels.table)), {}
    rows = slice(None) if among.all() else np.flatnonzero(among)
    for weigher, raw in _raw_weights(
        labels, weighers if among.any() else [], source_cell
    ):
        seen = raw[rows]
        lowest, highest = ranges[weigher] = float(seen.min()), float(seen.max())
        lowest = lowest if weigher.minval is None else weigher.minval
        if highest > lowest:
            score += (raw - lowest) * (labels.multiplier(weigher) / (highest - lowest))
    return score, ranges


def extremes(
    labels: NodeAggregates,
    weighers: list[Any],
    among: Mask,
    source_cell: int | None,
    score: Vector,
) -> Integers:
    """The nodes whose weights set the ranges. Among equals, the best by score."""
    rows = np.flatnonzero(among)
    rows, found = rows[np.argsort(-score[rows])], []
    for weigher, raw in _raw_weights(
        labels, weighers if len(rows) else [], source_cell
    ):
        found.append(rows[raw[rows].argmax()])
        if weigher.minval is None:
            found.append(rows[raw[rows].argmin()])
    return np.array(found, np.int64)


def _raw_weights(
    labels: NodeAggregates, weighers: list[Any], source_cell: int | None
) -> Iterator[tuple[Any, Vector]]:
    """For each weigher that has a say."""
    table = labels.table
    for weigher in weighers:
        if type(weigher) is cross_cell.CrossCellWeigher and source_cell is not None:
            raw = np.where(table.cells == source_cell, 1.0, -1.0)
        elif type(weigher) in _RAW and np.any(labels.multiplier(weigher)):
            raw = _RAW[type(weigher)](table)
        else:
            continue
        yield (
            weigher,
            raw if weigher.minval is None else np.maximum(raw, weigher.minval),
        )
