"""``nova-holistic audit`` on a running cloud that has a few faults."""

import contextlib
import json
import os
import tempfile
import uuid
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from unittest import mock

import psutil

from benchmarks import api_rows, tools
from benchmarks.bench import OURS, Figure, Goal
from benchmarks.bulk import realistic, updates
from benchmarks.bulk.control import BulkSandbox
from benchmarks.bulk.rows import LIVE, Rows
from nova_holistic.audit.findings import Check
from nova_holistic.sandbox import launch
from nova_holistic.sandbox.full import nova
from nova_holistic.sandbox.shape import Shape

HOSTS = 10_000
#: With fewer, a group's members would share racks.
FEWEST_HOSTS = 200
_CACHE_MB = 2000
#: Between the two audits, one provider in so many gets a new generation.
_CHANGED_ONE_IN = 20
#: The processes whose CPU time is reported.
_SERVICES = {
    "placement": "Placement",
    "mariadb": "MariaDB",
    OURS: "the scheduler",
    "nova_api": "Nova's API",
    "holistic_api": "nova-holistic-api",
}

Progress = Callable[[str], object]


class _SandboxWithApis(BulkSandbox):
    def start_apis(self) -> None:
        """Nova's API keeps its list of cells, so load the cloud first."""
        with self._launching() as (launcher, state):
            nova.start_holistic_api(launcher, self._paths, state)
            ports = {name: state.ports[name] for name in ("nova", "neutron")}
            with launch.listening(ports) as sockets:
                launcher.start_service("nova_api", sockets.values())

    def cpu_seconds(self, name: str) -> float:
        parent = psutil.Process(self._running_state().processes[name].pid)
        times = (each.cpu_times() for each in (parent, *parent.children()))
        return sum(each.user + each.system for each in times)


def measure(progress: Progress, hosts: int = HOSTS) -> Iterator[Figure]:
    if hosts < FEWEST_HOSTS:
        raise ValueError(f"A live audit needs at least {FEWEST_HOSTS} hosts")
    work = f"audit of {LIVE * hosts:,} servers"
    with (
        tempfile.TemporaryDirectory() as cache,
        _cloud(progress, hosts) as sandbox,
        contextlib.closing(Rows(sandbox)) as rows,
        updates.arriving(sandbox),
    ):
        env = {k: v for k, v in os.environ.items() if not k.startswith("OS_")}
        env |= {**sandbox.env(), "no_proxy": "127.0.0.1", "XDG_CACHE_HOME": cache}
        audit = partial(_audit, progress, sandbox, env, hosts)
        faults = set(_plant_faults(rows))
        yield from audit(f"The first live {work}", faults)
        _change_providers(rows, hosts)
        # The leak on h1 has been freed, and h7 has gained one.
        faults ^= {(Check.LEAKED_ALLOCATION, host) for host in ("h1", "h7")}
        yield from audit(f"A later live {work}", faults)


def _audit(
    progress: Progress,
    sandbox: _SandboxWithApis,
    env: Mapping[str, str],
    hosts: int,
    work: str,
    faults: set[tuple[str, str]],
) -> Iterator[Figure]:
    progress("Auditing")
    before = {name: sandbox.cpu_seconds(name) for name in _SERVICES}
    with mock.patch.dict(os.environ, env, clear=True):
        run = tools.run("audit", "-f", "json")
    cpu = {name: sandbox.cpu_seconds(name) - before[name] for name in _SERVICES}
    yield Figure.under(60, work, hosts, "s", run.seconds)
    yield Figure.under(1000, f"{work}, memory", hosts, "MB", run.megabytes)
    for name, title in _SERVICES.items():
        yield Figure(f"{work}, CPU time of {title}", hosts, "s", cpu[name])
    report = json.loads(run.output)
    found = {(each["check"], *each["hosts"][:1]) for each in report["findings"]}
    for name, wrong in (
        ("faults missed", faults - found),
        ("false findings", found - faults),
        ("left out", report.get("left_out", ())),
    ):
        for each in list(wrong)[:10]:
            progress(f"{name.capitalize()}: {each}")
        goal = Goal("none", not wrong)
        yield Figure(f"{work}, {name}", hosts, "findings", len(wrong), None, goal)


@contextlib.contextmanager
def _cloud(progress: Progress, hosts: int) -> Iterator[_SandboxWithApis]:
    with tempfile.TemporaryDirectory() as folder:
        sandbox = _SandboxWithApis(folder, _CACHE_MB)
        try:
            sandbox.up(Shape(), progress=progress, lock="file")
            progress(f"Loading {hosts:,} hosts")
            with contextlib.closing(Rows(sandbox)) as rows:
                rows.add(realistic.cloud(hosts))
                api_rows.add(rows, hosts)
            sandbox.start_scheduler(OURS)
            sandbox.start_apis()
            yield sandbox
        finally:
            sandbox.down()


def _last_server(rows: Rows, host: str) -> str:
    query = "SELECT MAX(uuid) FROM instances WHERE host = %s AND deleted = 0"
    return rows.run(query, host)[0][0]


def _give_claim_away(rows: Rows, host: str) -> None:
    """The host's usage stays the sum of its servers' sizes."""
    server, other = _last_server(rows, host), str(uuid.uuid4())
    for table, column in (("allocations", "consumer_id"), ("consumers", "uuid")):
        change = f"UPDATE placement.{table} SET {column} = %s WHERE {column} = %s"
        rows.run(change, other, server)


def _change_providers(rows: Rows, hosts: int) -> None:
    """As in Placement, all but the deletion raise the provider's generation."""
    rows.run(
        "DELETE FROM placement.allocations WHERE consumer_id IN "
        "(SELECT uuid FROM instances WHERE host = 'h1' AND deleted)"
    )
    _give_claim_away(rows, "h7")
    rows.run(
        "UPDATE placement.resource_providers SET generation = generation + 1 "
        "WHERE name IN %s",
        [f"h{n}" for n in range(7, hosts, _CHANGED_ONE_IN)],
    )


def _plant_faults(rows: Rows) -> Iterator[tuple[str, str]]:
    """Yield the check that should find each fault, and the first host it names."""
    last_server = partial(_last_server, rows)
    rows.run("UPDATE instances SET deleted = id WHERE uuid = %s", last_server("h1"))
    yield Check.LEAKED_ALLOCATION, "h1"
    _give_claim_away(rows, "h2")
    yield Check.LEAKED_ALLOCATION, "h2"
    # Nova's row does not show this, and Placement has no summary of such a host.
    rows.run(
        "UPDATE placement.inventories i JOIN placement.resource_providers p "
        "ON p.id = i.resource_provider_id SET i.reserved = i.total - 1 "
        "WHERE p.name = 'h3'"
    )
    yield Check.OVERBOOKED_HOST, "h3"
    rows.run("UPDATE services SET forced_down = 1 WHERE host = 'h4'")
    yield Check.DOWN_HOST, "h4"
    rows.run("DELETE FROM nova_api.host_mappings WHERE host = 'h5'")
    yield Check.UNMAPPED_HOST, "h5"
    # It joins a group that has a member in its rack.
    rows.run(
        "INSERT INTO nova_api.instance_group_member (instance_uuid, group_id) "
        "SELECT %s, MIN(m.group_id) FROM nova_api.instance_group_member m "
        "JOIN instances i ON i.uuid = m.instance_uuid WHERE i.host = 'h0'",
        last_server("h6"),
    )
    yield Check.BROKEN_RULE, "h0"
