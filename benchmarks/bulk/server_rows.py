"""Writing the servers that use a bulk cloud's hosts. SQL multiplies the rows."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from benchmarks.bulk.connection import Connection
from benchmarks.bulk.nodes import BulkNode

OWNER = "residents"
LONG_AGO = "2020-01-01"

# A server's UUID comes from its node's id and its number there. So the UUIDs rise,
# which loads fast.
_UUID = "CONCAT(LPAD(n.id, 8, '0'), '-0000-4000-8000-', LPAD(s.seq, 12, '0'))"


class Ids(NamedTuple):
    """The ids of rows, by name. A node and its root provider share an id."""

    providers: Mapping[str, int]
    classes: Mapping[str, int]
    cells: Mapping[str, int]


@contextlib.contextmanager
def statements(
    database: Connection, nodes: Sequence[BulkNode], ids: Ids, live: range, deleted: int
) -> Iterator[list[str]]:
    """Give the statements that add servers, to run in any order within the block.

    Each node's use is shared out among servers with the numbers in ``live``.
    """
    for table in ("placement.projects", "placement.users"):
        database.insert(table, [{"external_id": OWNER}], "INSERT IGNORE")
    hosts = (
        {"id": ids.providers[n.name], "host": n.name, "cell": ids.cells[n.cell]}
        | n.used._replace(vcpus=n.used.vcpus + n.pinned_cpus)._asdict()
        for n in nodes
    )
    uses = (
        {
            "id": ids.providers[n.name],
            "provider": ids.providers[n.name + each.child],
            "class": ids.classes[each.resource_class],
            "used": each.used,
        }
        for n in nodes
        for each in n.inventories
    )
    with (
        database.staged(
            "staged_hosts",
            "id INT, host TEXT, cell INT, vcpus INT, memory_mb INT, disk_gb INT",
            hosts,
        ),
        database.staged(
            "staged_uses", "id INT, provider INT, class INT, used INT", uses
        ),
    ):
        cells = {cell: ids.cells[cell] for cell in {node.cell for node in nodes}}
        yield [*_to_nova(cells, live, deleted), *_to_placement(live)]


def _to_nova(cells: Mapping[str, int], live: range, deleted: int) -> Iterator[str]:
    servers = _servers("staged_hosts", range(live.start, live.stop + deleted))
    sizes = (_share(f"n.{name}", live) for name in ("vcpus", "memory_mb", "disk_gb"))
    is_deleted = f"s.seq >= {live.stop}"
    values = (
        f"{_UUID}, n.host, n.host, n.id, '{OWNER}', '{OWNER}', {', '.join(sizes)}, "
        f"IF({is_deleted}, 'deleted', 'active'), {is_deleted}, 0, "
        f"'{LONG_AGO}', '{LONG_AGO}'"
    )
    for cell, cell_id in cells.items():
        yield (
            f"INSERT INTO nova_{cell}.instances (uuid, host, node, compute_id, "
            "project_id, user_id, vcpus, memory_mb, root_gb, vm_state, deleted, "
            f"hidden, created_at, launched_at) SELECT {values} FROM {servers} "
            f"WHERE n.cell = {cell_id}"
        )
    yield (
        "INSERT INTO nova_api.instance_mappings (instance_uuid, cell_id, project_id, "
        f"user_id, queued_for_delete) SELECT {_UUID}, n.cell, '{OWNER}', '{OWNER}', "
        f"{is_deleted} FROM {servers}"
    )


def _to_placement(live: range) -> Iterator[str]:
    share = _share("n.used", live)
    yield (
        "INSERT INTO placement.allocations (resource_provider_id, consumer_id, "
        f"resource_class_id, used, created_at) SELECT n.provider, {_UUID}, n.class, "
        f"{share}, '{LONG_AGO}' FROM {_servers('staged_uses', live)} WHERE {share} > 0"
    )
    owners = (
        f"(SELECT id FROM placement.{table} WHERE external_id = '{OWNER}')"
        for table in ("projects", "users")
    )
    yield (
        "INSERT INTO placement.consumers (uuid, project_id, user_id, generation) "
        f"SELECT {_UUID}, {', '.join(owners)}, 1 FROM {_servers('staged_hosts', live)}"
    )


def _servers(table: str, numbers: range) -> str:
    return f"{table} n STRAIGHT_JOIN seq_{numbers[0]}_to_{numbers[-1]} s"


def _share(amount: str, live: range) -> str:
    """One server's part of an amount. The live servers' parts add up to it."""
    return f"({amount} + s.seq % {len(live)}) DIV {len(live)}"
