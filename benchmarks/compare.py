"""Time the stock and holistic schedulers side by side on 100 hosts.

Both run in this process, in turn, against one sandbox's databases and Placement.
Each figure is the median time of ``select_destinations``, claims included.
"""

import argparse
import statistics
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from rich.console import Console
from rich.table import Table

from nova_holistic.sandbox.attach import attach
from nova_holistic.sandbox.client import DEFAULT_FLAVOR, HOST, Client
from nova_holistic.sandbox.control import Sandbox
from nova_holistic.sandbox.shape import Shape

SHAPE = Shape(racks=10, hosts_per_rack=10)
LOAD = {"small": 40, "medium": 30, "large": 20}


@dataclass(frozen=True)
class Case:
    name: str
    servers: int
    rounds: int
    goal: float
    policy: str | None = None
    hints: dict[str, list[str]] = field(default_factory=dict)


SPREAD = {"holistic:rack": ["spread"]}
CASES = [
    Case("1 server", 1, 41, 1.2),
    Case(
        "1 server, anti-affinity and rack spread", 1, 41, 1.2, "anti-affinity", SPREAD
    ),
    Case("50 servers", 50, 5, 0.5),
    Case(
        "50 servers, anti-affinity and rack spread", 50, 5, 0.5, "anti-affinity", SPREAD
    ),
]


class Bench:
    def __init__(self, sandbox: Sandbox, residents: dict[str, list[str]]) -> None:
        self.residents = residents
        attach(sandbox)
        from nova import context, objects
        from nova.scheduler.manager import SchedulerManager

        from nova_holistic.scheduler.manager import HolisticManager

        self.objects = objects
        self.context = context.RequestContext("user", "project", is_admin=True)
        self.managers = {"stock": SchedulerManager(), "holistic": HolisticManager()}

    def run(self, case: Case) -> dict[str, float]:
        """Median seconds for each scheduler, after a round to warm up."""
        times: dict[str, list[float]] = {name: [] for name in self.managers}
        for turn in range(case.rounds + 1):
            for name in sorted(self.managers, reverse=turn % 2 == 0):
                times[name].append(self._time(self.managers[name], case))
        return {name: statistics.median(each[1:]) for name, each in times.items()}

    def _time(self, manager: Any, case: Case) -> float:
        self._sync(manager)
        with self._request(case) as (spec, servers):
            started = time.perf_counter()
            selections = manager.select_destinations(
                self.context,
                spec_obj=spec,
                instance_uuids=servers,
                return_objects=True,
                return_alternates=True,
            )
            seconds = time.perf_counter() - started
            for server, (selection, *_) in zip(servers, selections, strict=True):
                placement = manager.placement_client
                held = placement.get_allocs_for_consumer(self.context, server)
                assert list(held["allocations"]) == [selection.compute_node_uuid]
                placement.delete_allocation_for_instance(
                    self.context, server, force=True
                )
        return seconds

    def _sync(self, manager: Any) -> None:
        """Report each host's servers as computes do, or each costs a query."""
        # The first report of a change only makes Nova read the host again.
        for _ in range(2):
            for host, servers in self.residents.items():
                manager.sync_instance_info(self.context, host, servers)

    @contextmanager
    def _request(self, case: Case) -> Iterator[tuple[Any, list[str]]]:
        """Store what nova-api would have stored before the scheduler is called."""
        objects, context = self.objects, self.context
        servers = [str(uuid.uuid4()) for _ in range(case.servers)]
        owner = {"project_id": context.project_id, "user_id": context.user_id}
        group, hints = None, dict(case.hints)
        if case.policy:
            group = objects.InstanceGroup(
                context, name="bench", policy=case.policy, members=servers, **owner
            )
            group.create()
            group.hosts = []
            hints["group"] = [group.uuid]
        flavor = objects.Flavor.get_by_name(context, DEFAULT_FLAVOR)
        specs = []
        for server in servers:
            spec = objects.RequestSpec.from_components(
                context, server, {}, flavor, None, None, {}, group, None, **owner
            )
            spec.scheduler_hints = hints
            spec.num_instances = case.servers
            spec.is_bfv = False
            spec.create()
            specs.append(spec)
            objects.InstanceMapping(
                context, instance_uuid=server, cell_mapping=None, **owner
            ).create()
        specs[0].instance_group = group
        try:
            yield specs[0], servers
        finally:
            objects.RequestSpec.destroy_bulk(context, servers)
            objects.InstanceMappingList.destroy_bulk(context, servers)
            if group:
                group.destroy()


def main() -> int:
    argparse.ArgumentParser(description=__doc__).parse_args()
    console = Console()
    table = Table("Request", "Stock, ms", "Holistic, ms", "Ratio", "Goal")
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        sandbox = Sandbox(folder)
        sandbox.up(SHAPE, progress=console.print)
        try:
            console.print("Loading the hosts unevenly")
            admin = Client(sandbox.env("admin"))
            residents: dict[str, list[str]] = {host: [] for host in SHAPE.hosts}
            for flavor, count in LOAD.items():
                for server in admin.wait(admin.boot(count, flavor)):
                    residents[server[HOST]].append(server["id"])
            bench = Bench(sandbox, residents)
            for case in CASES:
                seconds = bench.run(case)
                ratio = seconds["holistic"] / seconds["stock"]
                console.print(f"{case.name}: {ratio:.2f} of stock's time")
                missed |= ratio > case.goal
                times = (f"{1000 * each:.0f}" for each in seconds.values())
                table.add_row(case.name, *times, f"{ratio:.2f}", f"{case.goal}")
        finally:
            sandbox.down()
    console.print(table)
    return int(missed)


if __name__ == "__main__":
    raise SystemExit(main())
