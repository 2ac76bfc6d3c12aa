"""Writing hosts straight into Nova's and Placement's databases."""

import contextlib
import dataclasses
import itertools
import json
import operator
import uuid
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from benchmarks.bulk import server_rows
from benchmarks.bulk.connection import Connection, Row
from benchmarks.bulk.nodes import CELLS, Amounts, BulkNode, name_uuid
from benchmarks.bulk.server_rows import LONG_AGO, OWNER, Ids
from nova_holistic.sandbox.full.control import FullSandbox

#: The servers on a host.
LIVE, DELETED = 10, 20
#: The first cell's id.
CELL = f"(SELECT id FROM nova_api.cell_mappings WHERE name = '{CELLS[0]}')"

_CELL_TABLES = "services compute_nodes instances migrations"
_TABLES = {
    "nova_api": "host_mappings instance_mappings aggregates aggregate_hosts "
    "aggregate_metadata request_specs instance_groups instance_group_member "
    "instance_group_policy",
    "placement": "resource_providers inventories allocations consumers "
    "resource_provider_traits resource_provider_aggregates placement_aggregates",
}
_STATEMENTS_AT_ONCE = 2
#: The number on its host of the server that ``refill`` adds.
_FILLER = 1000


class Rows(Connection):
    """Adds and removes whole hosts. No scheduler is told."""

    def __init__(self, sandbox: FullSandbox) -> None:
        super().__init__(sandbox)
        self._sandbox = sandbox

    @property
    def cells(self) -> dict[str, int]:
        """The ids of the mapped cells that can have hosts, by name."""
        query = "SELECT name, id FROM nova_api.cell_mappings WHERE name IN %s"
        return dict(self.run(query, CELLS))

    def clear(self) -> None:
        """Remove every host, and every cell but the first."""
        for table in self._tables():
            self.run(f"TRUNCATE {table}")
        self.run("DELETE FROM nova_api.cell_mappings WHERE name IN %s", CELLS[1:])

    def add(
        self, nodes: Sequence[BulkNode], live: int = LIVE, deleted: int = DELETED
    ) -> None:
        """Add nodes, each with so many servers."""
        for cell in {node.cell for node in nodes} - self.cells.keys():
            self._add_cell(cell)
        # The roots come first, so that the nodes' ids have no gaps.
        children = (n.name + each.child for n in nodes for each in n.other_inventories)
        names = dict.fromkeys([*(node.name for node in nodes), *children])
        first = self.next_id("placement.resource_providers")
        ids = self._ids(dict(zip(names, itertools.count(first))))
        with contextlib.ExitStack() as stack:
            statements = [stack.enter_context(self._traits_statement(nodes, ids))]
            if live:
                statements += stack.enter_context(
                    server_rows.statements(self, nodes, ids, range(live), deleted)
                )
            with self._running(statements):
                self._add_services(nodes, ids)
                self._write_compute_nodes(nodes, ids, live)
                self._add_providers(nodes, ids)
                self._add_aggregates(nodes, ids)
        if len(nodes) > 1:
            self.run(f"ANALYZE TABLE {', '.join(self._tables())}")

    def refill(self, before: Sequence[BulkNode], after: Sequence[BulkNode]) -> None:
        """Make loaded nodes fuller, with one more server on each."""
        ids = self._ids(
            dict(self.run("SELECT name, id FROM placement.resource_providers"))
        )
        added = list(itertools.starmap(_growth, zip(before, after, strict=True)))
        filler = range(_FILLER, _FILLER + 1)
        with (
            server_rows.statements(self, added, ids, filler, deleted=0) as statements,
            self._running(statements),
        ):
            self._write_compute_nodes(after, ids, LIVE + 1)
        self.run("UPDATE placement.resource_providers SET generation = generation + 1")

    def _tables(self) -> list[str]:
        tables = _TABLES | {f"nova_{cell}": _CELL_TABLES for cell in self.cells}
        return [
            f"{db}.{name}" for db, names in tables.items() for name in names.split()
        ]

    def _ids(self, providers: dict[str, int]) -> Ids:
        classes = dict(self.run("SELECT name, id FROM placement.resource_classes"))
        return Ids(providers, classes, self.cells)

    @contextlib.contextmanager
    def _running(self, statements: Sequence[str]) -> Iterator[None]:
        """Run long statements on other connections, beside the block."""

        def run(statement: str) -> None:
            with contextlib.closing(Connection(self._sandbox)) as other:
                # MariaDB then fills an empty table by sorting, many times faster.
                other.run("SET unique_checks = 0")
                # Or it would lock each row that it reads.
                other.run("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
                other.run(statement)

        with ThreadPoolExecutor(_STATEMENTS_AT_ONCE) as pool:
            results = pool.map(run, statements)
            yield
            list(results)

    def _add_cell(self, cell: str) -> None:
        """Copy the first cell's schema and mapping."""
        for (table,) in self.run("SHOW TABLES"):
            self.run(f"CREATE TABLE IF NOT EXISTS nova_{cell}.{table} LIKE {table}")
        self.run(
            "INSERT INTO nova_api.cell_mappings (uuid, name, transport_url, "
            "database_connection, disabled) SELECT %s, %s, transport_url, "
            "REPLACE(database_connection, name, %s), 0 "
            "FROM nova_api.cell_mappings WHERE name = %s",
            *(name_uuid(cell), cell, cell, CELLS[0]),
        )

    def _add_services(self, nodes: Sequence[BulkNode], ids: Ids) -> None:
        from nova.objects.service import SERVICE_VERSION

        ((now,),) = self.run("SELECT UTC_TIMESTAMP()")
        alike = {
            "binary": "nova-compute",
            "topic": "compute",
            "version": SERVICE_VERSION,
            "report_count": 1,
            "forced_down": False,
            "last_seen_up": str(now),
            "created_at": LONG_AGO,
            "deleted": 0,
        }
        for cell in ids.cells:
            self.insert(
                f"nova_{cell}.services",
                (
                    {
                        "host": n.name,
                        "uuid": str(uuid.uuid4()),
                        "disabled": n.is_disabled,
                    }
                    | alike
                    for n in nodes
                    if n.cell == cell
                ),
            )
        self.insert(
            "nova_api.host_mappings",
            ({"host": n.name, "cell_id": ids.cells[n.cell]} for n in nodes),
        )

    def _write_compute_nodes(
        self, nodes: Sequence[BulkNode], ids: Ids, servers: int
    ) -> None:
        counts = (
            "instances",
            "vm_active",
            "task_None",
            "os_type_None",
            f"proj_{OWNER}",
        )
        stats = {f"num_{name}": str(servers) for name in counts}
        stats |= {"io_workload": "0", "failed_builds": "0"}
        alike = {
            "hypervisor_type": "QEMU",
            "hypervisor_version": 8002000,
            "host_ip": "127.0.0.1",
            "supported_instances": '[["x86_64", "kvm", "hvm"]]',
            "metrics": "[]",
            "stats": self.sent_once(json.dumps(stats)),
            "running_vms": servers,
            "current_workload": 0,
            "mapped": 1,
            "created_at": LONG_AGO,
            "deleted": 0,
        }
        for cell in ids.cells:
            rows = (
                {"id": ids.providers[n.name], **self._columns(n), **alike}
                for n in nodes
                if n.cell == cell
            )
            self.insert(f"nova_{cell}.compute_nodes", rows, "REPLACE")

    def _columns(self, node: BulkNode) -> Row:
        # The resource tracker counts what is reserved as used, and pinned CPUs as
        # used VCPUs, although the total has only the shared ones.
        size, used = node.size, Amounts(*map(operator.add, node.used, node.reserved))
        return {
            "uuid": node.uuid,
            "host": node.name,
            "hypervisor_hostname": node.name,
            "vcpus": size.vcpus,
            "memory_mb": size.memory_mb,
            "local_gb": size.disk_gb,
            "vcpus_used": used.vcpus + node.pinned_cpus,
            "memory_mb_used": used.memory_mb,
            "local_gb_used": used.disk_gb,
            "free_ram_mb": size.memory_mb - used.memory_mb,
            "free_disk_gb": size.disk_gb - used.disk_gb,
            "cpu_allocation_ratio": node.ratios[0],
            "ram_allocation_ratio": node.ratios[1],
            "disk_allocation_ratio": node.ratios[2],
            "cpu_info": self.sent_once(node.cpu_info),
            "numa_topology": self.sent_once(node.numa_topology),
            "pci_stats": self.sent_once(node.pci_stats),
        }

    def _add_providers(self, nodes: Sequence[BulkNode], ids: Ids) -> None:
        roots = {
            node.name + child: ids.providers[node.name]
            for node in nodes
            for child in ("", *(each.child for each in node.other_inventories))
        }
        self.insert(
            "placement.resource_providers",
            (
                {
                    "id": provider,
                    "root_provider_id": roots[name],
                    "parent_provider_id": None
                    if provider == roots[name]
                    else roots[name],
                    "uuid": name_uuid(name),
                    "name": name,
                    "generation": 1,
                    "created_at": LONG_AGO,
                }
                for name, provider in ids.providers.items()
            ),
        )
        self.insert(
            "placement.inventories",
            (
                {
                    "resource_provider_id": ids.providers[node.name + each.child],
                    "resource_class_id": ids.classes[each.resource_class],
                    "total": each.total,
                    "reserved": each.reserved,
                    "min_unit": 1,
                    "max_unit": each.total,
                    "step_size": 1,
                    "allocation_ratio": each.ratio,
                    "created_at": LONG_AGO,
                }
                for node in nodes
                for each in node.inventories
            ),
        )

    @contextlib.contextmanager
    def _traits_statement(self, nodes: Sequence[BulkNode], ids: Ids) -> Iterator[str]:
        """Give the statement that adds the nodes' traits, to run within the block."""
        lists = {t: nth for nth, t in enumerate({node.traits for node in nodes})}
        traits = self._trait_ids({name for names in lists for name in names})
        listed = (
            {"kind": nth, "trait": traits[name]}
            for names, nth in lists.items()
            for name in names
        )
        owners = ({"kind": lists[n.traits], "id": ids.providers[n.name]} for n in nodes)
        with (
            self.staged("staged_traits", "kind INT, trait INT, KEY (kind)", listed),
            self.staged("staged_owners", "kind INT, id INT", owners),
        ):
            yield (
                "INSERT INTO placement.resource_provider_traits "
                "(trait_id, resource_provider_id) SELECT t.trait, n.id "
                "FROM staged_owners n STRAIGHT_JOIN staged_traits t ON t.kind = n.kind"
            )

    def _trait_ids(self, names: Collection[str]) -> dict[str, int]:
        custom = (name for name in names if name.startswith("CUSTOM_"))
        rows = ({"name": name, "created_at": LONG_AGO} for name in custom)
        self.insert("placement.traits", rows, "INSERT IGNORE")
        return dict(self.run("SELECT name, id FROM placement.traits"))

    def _add_aggregates(self, nodes: Sequence[BulkNode], ids: Ids) -> None:
        """An aggregate has the same id in Nova and in Placement."""
        members = [(node.name, each) for node in nodes for each in node.aggregates]
        known = dict(self.run("SELECT name, id FROM nova_api.aggregates"))
        first = max(
            map(self.next_id, ("nova_api.aggregates", "placement.placement_aggregates"))
        )
        unknown = dict.fromkeys(each for _, each in members if each.name not in known)
        new = dict(enumerate(unknown, first))
        rows = [{"id": i, "uuid": name_uuid(each.name)} for i, each in new.items()]
        self.insert("placement.placement_aggregates", rows)
        named = zip(rows, new.values(), strict=True)
        self.insert("nova_api.aggregates", (r | {"name": a.name} for r, a in named))
        self.insert(
            "nova_api.aggregate_metadata",
            (
                {"aggregate_id": i, "key": each.key, "value": each.value}
                for i, each in new.items()
            ),
        )
        known |= {each.name: i for i, each in new.items()}
        self.insert(
            "nova_api.aggregate_hosts",
            (
                {"host": host, "aggregate_id": known[each.name]}
                for host, each in members
            ),
        )
        self.insert(
            "placement.resource_provider_aggregates",
            (
                {
                    "resource_provider_id": ids.providers[host],
                    "aggregate_id": known[each.name],
                }
                for host, each in members
            ),
        )


def _growth(before: BulkNode, after: BulkNode) -> BulkNode:
    """Return the node as if it held only what it has gained."""
    others = zip(before.other_inventories, after.other_inventories, strict=True)
    return dataclasses.replace(
        after,
        used=Amounts(*map(operator.sub, after.used, before.used)),
        other_inventories=tuple(b._replace(used=b.used - a.used) for a, b in others),
    )
