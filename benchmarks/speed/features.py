"""Boots that need NUMA, a device, isolation or a pool, beside plain ones."""

import contextlib
import json
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from benchmarks.bench import ISOLATING, OURS, Bench, Figure
from benchmarks.bulk import models, realistic
from benchmarks.bulk.caller import SMALL, CallResult
from benchmarks.bulk.nodes import Amounts, BulkNode
from benchmarks.bulk.realistic import ISOLATED_AGGREGATE, TENANT_AGGREGATE
from benchmarks.speed import schedulers
from benchmarks.speed.timing import CALLS_FOR_TAIL, Boots, take_turns

_TIMES_PLAIN = 3
#: A part stops early if its calls are very slow.
_MOST_SECONDS = 150
_POOLS = 25
_POOL_GB = 500_000

_Check = Callable[[CallResult], bool]


def numa(bench: Bench) -> Iterator[Figure]:
    schedulers.start_with_hardware_filters(bench)
    specs = {"hw:cpu_policy": "dedicated", "hw:mem_page_size": "1GB"}
    pinned = Boots(
        bench,
        partial(bench.caller.order, 1, Amounts(4, 16384, 40), extra_specs=specs),
        is_right=_on_model(models.PINNED_1GB),
    )
    yield from _compare(bench, {"with pinned CPUs and huge pages": pinned})


def devices(bench: Bench) -> Iterator[Figure]:
    def needing(specs: Mapping[str, str]) -> Boots:
        order = partial(bench.caller.order, extra_specs=specs)
        return Boots(bench, order, is_right=_on_model(models.ACCELERATED))

    schedulers.start_with_hardware_filters(bench)
    alias = f"{models.PCI_ALIAS['name']}:1"
    kinds = {
        "with a vGPU": needing({"resources:VGPU": "1"}),
        "with a PCI device": needing({"pci_passthrough:alias": alias}),
    }
    yield from _compare(bench, kinds)


def isolation(bench: Bench) -> Iterator[Figure]:
    """The prefilters affect every boot, so the plain ones go to another scheduler."""

    def kept(is_allowed: Callable[[BulkNode], bool], **request: Any) -> Boots:
        hosts = {node.name for node in bench.nodes if is_allowed(node)}
        order = partial(bench.caller.order, **request)
        return Boots(bench, order, ISOLATING, lambda got: hosts.issuperset(got.hosts))

    schedulers.start_with_hardware_filters(bench)
    bench.start(ISOLATING)
    kinds = {
        "kept out of an isolated aggregate": kept(
            lambda node: ISOLATED_AGGREGATE not in node.other_aggregates
        ),
        "for an isolated aggregate": kept(
            lambda node: ISOLATED_AGGREGATE in node.other_aggregates,
            extra_specs={f"trait:{realistic.ISOLATED_TRAIT}": "required"},
        ),
        "kept in its tenant's aggregate": kept(
            lambda node: TENANT_AGGREGATE in node.other_aggregates,
            project=realistic.TENANT,
        ),
    }
    yield from _compare(bench, kinds)
    bench.stop(ISOLATING)


def sharing(bench: Bench) -> Iterator[Figure]:
    """The pools affect every boot with a disk, so the plain ones have none."""
    with _pools(bench) as pools:

        def uses_a_pool(outcome: CallResult) -> bool:
            ((chosen, *_),) = outcome.selections
            providers = json.loads(chosen.allocation_request)["allocations"]
            return not pools.isdisjoint(providers)

        schedulers.start_with_hardware_filters(bench)
        huge = SMALL._replace(disk_gb=max(m.disk_gb for m in realistic.MIX) + 1)
        kinds = {
            "beside pools of shared storage": Boots(bench, bench.caller.order),
            "that only such a pool can hold": Boots(
                bench, partial(bench.caller.order, 1, huge), is_right=uses_a_pool
            ),
        }
        yield from _compare(bench, kinds, SMALL._replace(disk_gb=0))


@contextlib.contextmanager
def _pools(bench: Bench) -> Iterator[set[str]]:
    """Give some racks a pool each. A running scheduler would learn of that late."""
    racks = list(dict.fromkeys(node.rack for node in bench.nodes))
    # An odd step reaches every zone and cell.
    chosen = racks[:: max(10, len(racks) // _POOLS) | 1]
    bench.stop(OURS)
    pools = {bench.caller.share_storage(rack, _POOL_GB) for rack in chosen}
    yield pools
    bench.stop(OURS)
    for pool in pools:
        bench.placement.delete(f"/resource_providers/{pool}")


def _on_model(model: models.Model) -> _Check:
    return lambda outcome: realistic.model_of(outcome.hosts[0]) is model


def _compare(
    bench: Bench, kinds: Mapping[str, Boots], plain_size: Amounts = SMALL
) -> Iterator[Figure]:
    plain = Boots(bench, partial(bench.caller.order, 1, plain_size))
    first = {name: boots.uncounted() for name, boots in kinds.items()}
    take_turns([plain, *kinds.values()], CALLS_FOR_TAIL, _MOST_SECONDS)
    for name, boots in kinds.items():
        work = f"One server {name}"
        yield boots.no_slower_than(f"{work}, beside a plain one", plain, _TIMES_PLAIN)
        yield boots.tail(work, 1)
        yield Figure(f"{work}, the first", bench.hosts, "s", first[name])
