"""A sandbox as the end-to-end tests use it: only over HTTP."""

import contextlib
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import sqlalchemy
from oslo_utils import timeutils

from nova_holistic.sandbox import properties
from nova_holistic.sandbox.client import HOST, Client
from nova_holistic.sandbox.shape import Shape
from tests.servers import eventually

#: r1 and r3 are in az1, r2 and r4 in az2. A host has 16 VCPU.
SHAPE = Shape(racks=4, hosts_per_rack=3, zones=2)
BASE_SETTINGS = {
    "holistic.topology_levels": "rack,power,failure_domain",
    "holistic.hold_check_interval": "1",
    "DEFAULT.allow_resize_to_same_host": "true",
    "DEFAULT.default_log_levels": "nova_holistic=DEBUG,nova.conductor=DEBUG",
}
LIVE = {"host": None, "block_migration": "auto"}
NO_VALID_HOST = "No valid host was found. "


def rack_of(host):
    return host.split("-")[0]


def ours(*rules):
    """``ours("rack=spread")`` is ``{"holistic:rack": "spread"}``."""
    return dict(f"holistic:{rule}".split("=", 1) for rule in rules)


def failing(*hosts, after=0, resize=False):
    """Metadata: builds, or else resizes, fail on these hosts or on the first tried."""
    key = properties.FAIL_RESIZE_ON if resize else properties.FAIL_ON
    return {key: ",".join(hosts) or properties.FIRST, properties.FAIL_AFTER: str(after)}


def pausing(*steps):
    """Metadata: wait at "build", "resize" or "reschedule", once in each request.

    A light sandbox builds four servers at a time, so pause no more than three.
    """
    return {properties.PAUSE: ",".join(steps)}


class Cloud:
    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.admin, self.demo, self.other, self.service = (
            Client(sandbox.env(user)) for user in ("admin", "demo", "other", "service")
        )
        self.undo = contextlib.ExitStack()
        self._settings = {}
        self._log_starts = {}
        self.flavor = cache(self._flavor)

    def configure(self, settings):
        if settings != self._settings:
            self._settings = None
            self.sandbox.restart_nova(BASE_SETTINGS | settings)
            self._settings = settings
        self._start_log()

    def forget_settings(self):
        """So that Nova restarts before the next test."""
        self._settings = None

    def clean(self):
        # Or Nova would ask Manila, which is not there, to release them.
        self._sql("nova_cell1", "DELETE FROM share_mapping")
        self.admin.delete_all()
        self.undo.close()
        self._delete_groups()
        assert not self.vcpus_used(), "an allocation has leaked"

    def _delete_groups(self):
        """A rule that is stored for one would show in later tests' audits."""
        compute, path = self.admin.compute, "/os-server-groups"
        while page := compute.get(f"{path}?all_projects=true").json()["server_groups"]:
            for group in page:
                compute.delete(f"{path}/{group['id']}", raise_exc=False)

    @property
    def _logs(self):
        return [self.sandbox.nova_log]

    def _start_log(self):
        self._log_starts = {path: path.stat().st_size for path in self._logs}

    @property
    def log(self):
        """What Nova has logged during this test."""
        return "".join(
            path.read_bytes()[start:].decode(errors="replace")
            for path, start in self._log_starts.items()
        )

    def _flavor(self, vcpus, *rules):
        return self.admin.create_flavor(vcpus, vcpus * 1024, 1, ours(*rules))

    def group(self, policy="soft-anti-affinity", **rules):
        return self.demo.create_group(policy, **rules)

    def start(self, *rules, group=None, vcpus=1, user=None, hints=(), **body):
        """Ask for servers without waiting for them."""
        hints = ours(*rules) | dict(hints) | ({"group": group} if group else {})
        body.setdefault("flavor", self.flavor(vcpus))
        return (user or self.demo).boot(hints=hints, **body)

    def boot(self, *rules, **options):
        """Boot servers, which must all become ACTIVE."""
        servers = self.admin.wait(self.start(*rules, **options))
        assert [s.get("fault", s["status"]) for s in servers] == ["ACTIVE"] * len(
            servers
        )
        return servers

    def refused(self, *rules, user=None, **options):
        """Boot servers, which must all fail; return the reason that the owner sees."""
        user = user or self.demo
        servers = user.wait(self.start(*rules, user=user, **options))
        assert {server["status"] for server in servers} == {"ERROR"}
        assert not any(self.allocation(server) for server in servers)
        (fault,) = {server["fault"]["message"] for server in servers}
        assert fault.startswith(NO_VALID_HOST)
        assert not any(name in fault for name in [*SHAPE.rack_hosts, *SHAPE.zone_hosts])
        return fault.removeprefix(NO_VALID_HOST)

    def burst(self, *starts):
        """Call each of ``starts`` at once, and wait for their servers."""
        with ThreadPoolExecutor(len(starts)) as pool:
            batches = list(pool.map(lambda start: start(), starts))
        return self.admin.wait(server for batch in batches for server in batch)

    def later(self, *rules, **options):
        """A boot for ``burst``."""
        options.setdefault("flavor", self.flavor(options.pop("vcpus", 1)))
        return partial(self.start, *rules, **options)

    def put(self, host, *rules, **options):
        """Boot one server on a host, under the rules."""
        with self.only(host):
            (server,) = self.boot(*rules, **options)
        return server

    def fill(self, *hosts, vcpus=16):
        """Take VCPUs from hosts, with another project's servers."""
        flavor = self.flavor(vcpus)
        ids = [self.admin.boot(flavor=flavor, host=host)[0] for host in hosts]
        assert {server["status"] for server in self.admin.wait(ids)} == {"ACTIVE"}

    def act(self, server, action, body=None):
        """Run an action as the admin, and return the server once it has settled."""
        self.admin.compute.post(f"/servers/{server['id']}/action", json={action: body})

        def settled():
            (found,) = self.admin.wait([server["id"]])
            # Nova marks the migration as confirmed before it changes the server.
            is_behind = action == "confirmResize" and found["status"] == "VERIFY_RESIZE"
            return None if is_behind else found

        return eventually(settled, f"the end of {action}")

    def paused(self, server_id, step):
        """Wait until a ``pausing`` server has stopped at this step; return the host."""
        return self.sandbox.pause(server_id, step).host()

    def release(self, server_id, step, fail=False):
        """Let it go on. A "build" or a "resize" that fails is rescheduled."""
        self.sandbox.pause(server_id, step).release(fail)

    def tpm_flavor(self, vcpus=1):
        """Nova answers 400 to a live migration of a server that has this flavor."""
        specs = {"hw:tpm_version": "2.0"}
        return self.admin.create_flavor(vcpus, vcpus * 1024, 1, specs)

    def attach_share(self, server):
        """Record a share as Nova does. It then answers 409 to a live migration."""
        self._sql(
            "nova_cell1",
            "INSERT INTO share_mapping"
            " (uuid, instance_uuid, share_id, status, tag, export_location,"
            " share_proto)"
            " VALUES (:key, :server, :key, 'active', 'data', '127.0.0.1:/data', 'NFS')",
            key=str(uuid.uuid4()),
            server=server["id"],
        )

    def upgrade_hypervisors(self, *hosts):
        """Give these hosts a newer hypervisor than the rest, until the test ends."""
        for host in hosts:
            self._change_node(host, "hypervisor_version = hypervisor_version + 1000")
            self.undo.callback(
                self._change_node,
                host,
                "hypervisor_version = hypervisor_version - 1000",
            )

    def unmap(self, host):
        """Put an empty host back to before ``discover_hosts``, until the test ends."""
        rename = partial(
            self._sql, "nova_api", "UPDATE host_mappings SET host = :b WHERE host = :a"
        )
        rename(a=host, b=f"not-{host}")
        self.undo.callback(rename, a=f"not-{host}", b=host)
        self._change_node(host, "mapped = 0")
        self.undo.callback(self._change_node, host, "mapped = 1")

    def _change_node(self, host, change):
        self._sql(
            "nova_cell1",
            f"UPDATE compute_nodes SET {change}, updated_at = :now WHERE host = :host",
            host=host,
            now=str(timeutils.utcnow()),
        )

    def _sql(self, database, statement, **values):
        url = self.sandbox.database_url(database)
        waiting = {"timeout": 120} if url.startswith("sqlite") else {}
        engine = sqlalchemy.create_engine(
            url, poolclass=sqlalchemy.NullPool, connect_args=waiting
        )
        with engine.begin() as connection:
            connection.execute(sqlalchemy.text(statement), values)

    def allocation(self, server):
        path = f"/allocations/{server['id']}"
        return self.admin.placement.get(path).json()["allocations"]

    def providers(self):
        listed = self.admin.placement.get("/resource_providers")
        return listed.json()["resource_providers"]

    def vcpus_used(self):
        get = self.admin.placement.get
        return +Counter(
            {
                provider["name"]: get(f"/resource_providers/{provider['uuid']}/usages")
                .json()["usages"]
                .get("VCPU", 0)
                for provider in self.providers()
            }
        )

    def only(self, *places):
        """Disable all other hosts, until the test or a ``with`` block ends."""
        undo = self.undo.enter_context(contextlib.ExitStack())
        for host in SHAPE.hosts:
            if host not in places and rack_of(host) not in places:
                self.set_service(host, status="disabled")
                undo.callback(self.set_service, host, status="enabled")
        return undo

    def lose(self, *dead):
        for host in dead:
            self.set_service(host, forced_down=True)
            self.undo.callback(self.set_service, host, forced_down=False)

    def set_service(self, host, **fields):
        query = {"host": host, "binary": "nova-compute"}
        listed = self.admin.compute.get("/os-services", params=query)
        (service,) = listed.json()["services"]
        self.admin.compute.put(f"/os-services/{service['id']}", json=fields)

    def label(self, hosts, **properties):
        """Put hosts in a new aggregate, until the test ends. Returns its UUID."""
        compute = self.admin.compute
        body = {"aggregate": {"name": repr((hosts[0], properties))[:200]}}
        aggregate = compute.post("/os-aggregates", json=body).json()["aggregate"]
        path = f"/os-aggregates/{aggregate['id']}"
        self.undo.callback(compute.delete, path)
        act = partial(compute.post, f"{path}/action")
        act(json={"set_metadata": {"metadata": properties}})
        for host in hosts:
            act(json={"add_host": {"host": host}})
            self.undo.callback(act, json={"remove_host": {"host": host}})
        return aggregate["uuid"]


def hosts(servers):
    return [server[HOST] for server in servers if server["status"] != "ERROR"]


def statuses(servers):
    return sorted(server["status"] for server in servers)


def racks(servers):
    return Counter(map(rack_of, hosts(servers)))


def shape(servers):
    """The numbers of servers in the racks in use, largest first."""
    return sorted(racks(servers).values(), reverse=True)
