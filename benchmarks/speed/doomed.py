"""Requests that the nearly full cloud must refuse, each for one reason."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from benchmarks.bulk import realistic
from benchmarks.bulk.caller import Caller, Order
from benchmarks.bulk.nodes import Amounts
from nova_holistic.model.faults import NO_ROOM


@dataclass(frozen=True)
class Request:
    amounts: Amounts
    extra_specs: Mapping[str, str] = field(default_factory=dict)
    count: int = 1
    hints: Mapping[str, str] = field(default_factory=dict)

    def order(self, caller: Caller, project: str, variant: int = 0) -> Order:
        """Each variant has less disk, so its refusal follows from no earlier one."""
        group = caller.group("soft-anti-affinity", project) if self.count > 1 else None
        return caller.order(
            self.count,
            self.amounts._replace(disk_gb=self.amounts.disk_gb - variant),
            group=group,
            hints=self.hints,
            extra_specs=self.extra_specs,
            project=project,
        )


class Doomed(NamedTuple):
    reason: str
    request: Request
    #: The same without the obstacle. That it is placed proves the reason.
    eased: Request
    #: The first sentences that a fault may have.
    faults: tuple[str, ...] = ("", NO_ROOM)

    def explains(self, fault: str) -> bool:
        reason = fault.removeprefix("No valid host was found.").strip()
        return "".join(reason.partition(".")[:2]) in self.faults


# Some hosts have the memory free and others the disk, so no one class settles it.
_HUGE = Request(Amounts(32, 192 * 1024, 2500))
_LICENSED = Request(
    Amounts(8, 32 * 1024, 80), {f"trait:{realistic.FULLEST_TRAIT}": "required"}
)
_IN_ONE_RACK = Request(
    Amounts(16, 64 * 1024, 160), count=40, hints={"holistic:rack": "affinity"}
)
_PINNED = {"hw:cpu_policy": "dedicated", "hw:mem_page_size": "large"}
_IN_ONE_CELL = Request(Amounts(18, 16 * 1024, 80), _PINNED)

ROOM = Doomed("room", _HUGE, Request(_HUGE.amounts._replace(disk_gb=20)))
TRAIT = Doomed("a trait", _LICENSED, replace(_LICENSED, extra_specs={}))
RULE = Doomed(
    "a rule",
    _IN_ONE_RACK,
    replace(_IN_ONE_RACK, hints={}),
    ("Cannot satisfy holistic:rack=affinity.",),
)
NUMA = Doomed(
    "NUMA",
    _IN_ONE_CELL,
    replace(_IN_ONE_CELL, extra_specs=_PINNED | {"hw:numa_nodes": "2"}),
)
KINDS = (ROOM, TRAIT, RULE, NUMA)
