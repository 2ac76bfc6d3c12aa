"""Writing hosts and servers straight into Nova's and Placement's databases."""

import json
import uuid
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pymysql
import sqlalchemy as sa

from benchmarks.bulk.nodes import CLASSES, BulkNode, name_uuid
from nova_holistic.sandbox.full.control import FullSandbox

_TABLES = {
    "nova_cell1": "services compute_nodes instances migrations",
    "nova_api": "host_mappings instance_mappings aggregates aggregate_hosts "
    "aggregate_metadata request_specs instance_groups instance_group_member "
    "instance_group_policy",
    "placement": "resource_providers inventories allocations consumers "
    "resource_provider_traits resource_provider_aggregates placement_aggregates",
}
#: A few of the dozens that a libvirt host reports.
_TRAITS = ("OWNER_NOVA", "COMPUTE_NODE", "COMPUTE_IMAGE_TYPE_RAW", "HW_CPU_X86_AVX2")
_LONG_AGO = "2020-01-01"
CELL = "(SELECT id FROM nova_api.cell_mappings WHERE name = 'cell1')"

# The servers of the nodes from a given id on. Their UUIDs rise, which loads fast.
_SERVERS = (
    "nova_cell1.compute_nodes n STRAIGHT_JOIN nova_cell1.seq_0_to_{last} s "
    "WHERE n.id >= {first}"
)
_UUID = "CONCAT(LPAD(n.id, 8, '0'), '-0000-4000-8000-', LPAD(s.seq, 12, '0'))"
_USED = ("n.vcpus_used", "n.memory_mb_used", "n.local_gb_used")


class Rows:
    """A database connection for one thread. A node and its provider share an id."""

    def __init__(self, sandbox: FullSandbox) -> None:
        url = sa.make_url(sandbox.database_url("nova_cell1"))
        self._connection = pymysql.connect(
            host=url.host,
            port=url.port,
            user=url.username,
            password=url.password,
            database=url.database,
            autocommit=True,
        )
        self.run("SET foreign_key_checks = 0, @owner = 'residents'")

    def run(self, statement: str, *values: Any) -> Sequence[Any]:
        with self._connection.cursor() as cursor:
            cursor.execute(statement, values or None)
            return list(cursor.fetchall())

    def insert(self, table: str, rows: Iterable[Mapping[str, Any]]) -> None:
        if not (rows := list(rows)):
            return
        columns = ", ".join(f"`{column}`" for column in rows[0])
        places = ", ".join(["%s"] * len(rows[0]))
        with self._connection.cursor() as cursor:
            cursor.executemany(
                f"INSERT INTO {table} ({columns}) VALUES ({places})",
                [tuple(row.values()) for row in rows],
            )

    def counter(self, name: str) -> int:
        """One of the server's counts of its work, such as ``Rows_read``."""
        return int(self.run("SHOW GLOBAL STATUS LIKE %s", name)[0][1])

    def clear(self) -> None:
        for database, tables in _TABLES.items():
            for table in tables.split():
                self.run(f"TRUNCATE {database}.{table}")

    def add(self, nodes: Sequence[BulkNode], live: int = 10, deleted: int = 20) -> None:
        """Add nodes, each with so many servers. No scheduler is told."""
        first = self.next_id("placement.resource_providers")
        by_id = dict(enumerate(nodes, first))
        self._add_to_nova(by_id, live)
        self._add_to_placement(by_id)
        self._add_aggregates(by_id)
        if live:
            # MariaDB then fills an empty table by sorting, many times faster.
            self.run("SET unique_checks = 0")
            self._add_servers(first, live, deleted)
            self.run("SET unique_checks = 1")
        for database, tables in _TABLES.items() if len(nodes) > 1 else ():
            self.run(
                "ANALYZE TABLE " + ", ".join(f"{database}.{t}" for t in tables.split())
            )

    def next_id(self, table: str) -> int:
        return int(self.run(f"SELECT COALESCE(MAX(id), 0) + 1 FROM {table}")[0][0])

    def _add_to_nova(self, nodes: Mapping[int, BulkNode], live: int) -> None:
        from nova.objects.service import SERVICE_VERSION

        common = {"created_at": _LONG_AGO, "deleted": 0}
        ((now, cell),) = self.run(f"SELECT UTC_TIMESTAMP(), {CELL}")
        service = {"binary": "nova-compute", "topic": "compute", "report_count": 1}
        service |= {"disabled": False, "forced_down": False, "last_seen_up": now}
        self.insert(
            "services",
            (
                {
                    "host": n.name,
                    "uuid": str(uuid.uuid4()),
                    "version": SERVICE_VERSION,
                    **service,
                    **common,
                }
                for n in nodes.values()
            ),
        )
        stats = {"num_instances": str(live), "io_workload": "0", "failed_builds": "0"}
        alike = {
            **dict.fromkeys(
                (f"{r}_allocation_ratio" for r in ("cpu", "ram", "disk")), 1
            ),
            "hypervisor_type": "QEMU",
            "hypervisor_version": 8002000,
            "cpu_info": '{"arch": "x86_64"}',
            "host_ip": "127.0.0.1",
            "supported_instances": '[["x86_64", "kvm", "hvm"]]',
            "metrics": "[]",
            "stats": json.dumps(stats),
            "running_vms": live,
            "current_workload": 0,
            "mapped": 1,
            **common,
        }
        self.insert(
            "compute_nodes", ({"id": i, **_load(n), **alike} for i, n in nodes.items())
        )
        self.insert(
            "nova_api.host_mappings",
            ({"host": n.name, "cell_id": cell} for n in nodes.values()),
        )

    def _add_to_placement(self, nodes: Mapping[int, BulkNode]) -> None:
        self.insert(
            "placement.resource_providers",
            (
                {
                    "id": i,
                    "root_provider_id": i,
                    "uuid": n.uuid,
                    "name": n.name,
                    "generation": 1,
                    "created_at": _LONG_AGO,
                }
                for i, n in nodes.items()
            ),
        )
        new = f"nova_cell1.compute_nodes n WHERE n.id >= {min(nodes)}"
        for name, total in zip(
            CLASSES, ("vcpus", "memory_mb", "local_gb"), strict=True
        ):
            self.run(
                "INSERT INTO placement.inventories (resource_provider_id, "
                "resource_class_id, total, reserved, min_unit, max_unit, step_size, "
                f"allocation_ratio, created_at) SELECT n.id, {_class_id(name)}, "
                f"n.{total}, 0, 1, n.{total}, 1, 1, n.created_at FROM {new}"
            )
        self.run(
            "INSERT INTO placement.resource_provider_traits "
            "(trait_id, resource_provider_id) "
            f"SELECT t.id, n.id FROM placement.traits t JOIN {new} AND t.name IN %s",
            _TRAITS,
        )

    def _add_aggregates(self, nodes: Mapping[int, BulkNode]) -> None:
        """An aggregate has the same id in Nova and in Placement."""
        ids = dict(self.run("SELECT name, id FROM nova_api.aggregates"))
        keys = {n.rack: "rack" for n in nodes.values()}
        keys |= {n.zone: "availability_zone" for n in nodes.values()}
        first = max(
            map(self.next_id, ("nova_api.aggregates", "placement.placement_aggregates"))
        )
        new = {
            name: i for i, name in enumerate((k for k in keys if k not in ids), first)
        }
        rows = [{"id": i, "uuid": name_uuid(name)} for name, i in new.items()]
        self.insert("placement.placement_aggregates", rows)
        self.insert(
            "nova_api.aggregates",
            ({**r, "name": n} for r, n in zip(rows, new, strict=True)),
        )
        self.insert(
            "nova_api.aggregate_metadata",
            (
                {"aggregate_id": i, "key": keys[name], "value": name}
                for name, i in new.items()
            ),
        )
        ids |= new
        pairs = [
            (i, n, ids[name]) for i, n in nodes.items() for name in (n.rack, n.zone)
        ]
        self.insert(
            "nova_api.aggregate_hosts",
            ({"host": n.name, "aggregate_id": a} for _, n, a in pairs),
        )
        self.insert(
            "placement.resource_provider_aggregates",
            ({"resource_provider_id": i, "aggregate_id": a} for i, _, a in pairs),
        )

    def _add_servers(self, first: int, live: int, deleted: int) -> None:
        every, living = (
            _SERVERS.format(first=first, last=count - 1)
            for count in (live + deleted, live)
        )
        shares = [f"({used} + s.seq % {live}) DIV {live}" for used in _USED]
        ((cell,),) = self.run(f"SELECT {CELL}")
        self.run(
            "INSERT INTO instances (uuid, host, node, compute_id, project_id, user_id, "
            "vcpus, memory_mb, root_gb, vm_state, deleted, hidden, created_at, "
            f"launched_at) SELECT {_UUID}, n.host, n.host, n.id, @owner, @owner, "
            f"{', '.join(shares)}, IF(s.seq < {live}, 'active', 'deleted'), "
            f"s.seq >= {live}, 0, n.created_at, n.created_at FROM {every}"
        )
        self.run(
            "INSERT INTO nova_api.instance_mappings (instance_uuid, cell_id, "
            f"project_id, user_id, queued_for_delete) SELECT {_UUID}, {cell}, "
            f"@owner, @owner, s.seq >= {live} FROM {every}"
        )
        owners = []
        for table in ("placement.projects", "placement.users"):
            self.run(f"INSERT IGNORE INTO {table} (external_id) VALUES (@owner)")
            owners.append(f"(SELECT id FROM {table} WHERE external_id = 'residents')")
        self.run(
            "INSERT INTO placement.consumers (uuid, project_id, user_id, generation) "
            f"SELECT {_UUID}, {', '.join(owners)}, 1 FROM {living}"
        )
        classes = " UNION ALL ".join(
            f"SELECT {_class_id(name)} id, {nth} nth"
            for nth, name in enumerate(CLASSES, 1)
        )
        share = f"ELT(c.nth, {', '.join(shares)})"
        self.run(
            "INSERT INTO placement.allocations (resource_provider_id, consumer_id, "
            f"resource_class_id, used, created_at) SELECT n.id, {_UUID}, c.id, "
            f"{share}, n.created_at FROM ({classes}) c JOIN {living} AND {share} > 0"
        )


def _class_id(name: str) -> str:
    return f"(SELECT id FROM placement.resource_classes WHERE name = '{name}')"


def _load(node: BulkNode) -> dict[str, Any]:
    size, used = node.size, node.used
    return {
        "uuid": node.uuid,
        "host": node.name,
        "hypervisor_hostname": node.name,
        "vcpus": size.vcpus,
        "memory_mb": size.memory_mb,
        "local_gb": size.disk_gb,
        "vcpus_used": used.vcpus,
        "memory_mb_used": used.memory_mb,
        "local_gb_used": used.disk_gb,
        "free_ram_mb": size.memory_mb - used.memory_mb,
        "free_disk_gb": size.disk_gb - used.disk_gb,
        "numa_topology": node.numa_topology,
    }
