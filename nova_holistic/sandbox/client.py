"""A small client for a sandbox's HTTP APIs, for the demo, tests and benchmarks."""

import contextlib
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import requests
from keystoneauth1 import adapter, exceptions, session
from keystoneauth1.identity import v3

from nova_holistic.sandbox.errors import SandboxError

Server = dict[str, Any]

IMAGE_ID = "b1a4c0de-0000-4000-8000-000000000001"
IMAGE_NAME = "blank"
DEFAULT_FLAVOR = "small"

HOST = "OS-EXT-SRV-ATTR:host"

TIMEOUT = 300

MOVING = frozenset(
    {"accepted", "queued", "preparing", "running", "pre-migrating", "migrating"}
    | {"post-migrating", "confirming", "reverting"}
)


class _ComputeAdapter(adapter.Adapter):
    def request(self, *args: Any, **kwargs: Any) -> requests.Response:
        try:
            return super().request(*args, **kwargs)
        except exceptions.HttpError as error:
            # keystoneauth cannot read Nova's error bodies, and would drop the reason.
            if error.response is not None:
                error.message = f"{error.response.text} (HTTP {error.http_status})"
                error.args = (error.message,)
            raise


class Client:
    """Acts as the user of ``env``. Threads may share one.

    The adapters raise keystoneauth's exceptions on an HTTP error.
    """

    def __init__(self, env: Mapping[str, str]) -> None:
        http = requests.Session()
        # A proxy from the environment could not reach this machine's loopback.
        http.trust_env = False
        http.mount("http://", requests.adapters.HTTPAdapter(pool_maxsize=100))
        auth = v3.Password(
            auth_url=env["OS_AUTH_URL"],
            username=env["OS_USERNAME"],
            password=env["OS_PASSWORD"],
            project_name=env["OS_PROJECT_NAME"],
            user_domain_name=env["OS_USER_DOMAIN_NAME"],
            project_domain_name=env["OS_PROJECT_DOMAIN_NAME"],
        )
        signed_in = session.Session(auth=auth, session=http, timeout=TIMEOUT)
        self._is_admin = env["OS_USERNAME"] == "admin"
        self.compute = _ComputeAdapter(
            signed_in, service_type="compute", default_microversion="2.100"
        )
        self.placement = adapter.Adapter(
            signed_in, service_type="placement", default_microversion="1.39"
        )
        self.identity = adapter.Adapter(signed_in, service_type="identity")
        self.image = adapter.Adapter(signed_in, service_type="image")
        self.holistic = adapter.Adapter(signed_in, service_type="holistic")
        self.network = adapter.Adapter(signed_in, service_type="network")
        self.volume = adapter.Adapter(signed_in, service_type="volumev3")
        self.heat = adapter.Adapter(signed_in, service_type="orchestration")

    def create_group(self, policy: str, max_server_per_host: int | None = None) -> str:
        group: dict[str, Any] = {"name": policy, "policy": policy}
        if max_server_per_host is not None:
            group["rules"] = {"max_server_per_host": max_server_per_host}
        response = self.compute.post("/os-server-groups", json={"server_group": group})
        return str(response.json()["server_group"]["id"])

    def create_flavor(
        self,
        vcpus: int = 1,
        ram: int = 2048,
        disk: int = 10,
        extra_specs: Mapping[str, str] | None = None,
        name: str | None = None,
    ) -> str:
        """Create a public flavor (``ram`` in MiB), whose id is also its name."""
        name = name or str(uuid.uuid4())
        flavor = {"id": name, "name": name, "vcpus": vcpus, "ram": ram, "disk": disk}
        self.compute.post("/flavors", json={"flavor": flavor})
        if extra_specs:
            self.compute.post(
                f"/flavors/{name}/os-extra_specs",
                json={"extra_specs": dict(extra_specs)},
            )
        return name

    def boot(
        self,
        count: int = 1,
        flavor: str | None = None,
        hints: Mapping[str, Any] | None = None,
        name: str = "server",
        **body: Any,
    ) -> list[str]:
        """Ask for ``count`` servers in one request, and return without waiting.

        ``body`` adds to the request's ``server`` object, or replaces parts of it.
        """
        server = {
            "name": name,
            "flavorRef": flavor or DEFAULT_FLAVOR,
            "imageRef": IMAGE_ID,
            "networks": "none",
            "min_count": count,
            "max_count": count,
            "return_reservation_id": count > 1,
            **body,
        }
        request = {"server": server, "os:scheduler_hints": dict(hints or {})}
        answer = self.compute.post("/servers", json=request).json()
        if "server" in answer:
            return [answer["server"]["id"]]
        servers = self._list("/servers", reservation_id=answer["reservation_id"])
        # Nova names them NAME-1, NAME-2 and so on, in launch order.
        servers.sort(key=lambda each: (len(each["name"]), each["name"]))
        return [each["id"] for each in servers]

    def wait(self, ids: Iterable[str], timeout: float = TIMEOUT) -> list[Server]:
        """Return the servers, in order, once none is building or has a task.

        Only the admin sees their hosts, and waits for their migrations too: a
        server's task ends a moment before its move is on record.
        """
        ids = list(ids)
        waiting = polls(timeout, "servers to settle")
        while True:
            if not self._any_moving(ids):
                servers = [self._settled(server_id, waiting) for server_id in ids]
                if not self._any_moving(ids):
                    return servers
            next(waiting)

    def servers(self, microversion: str | None = None) -> list[Server]:
        """Return this user's servers in detail, or all servers for the admin."""
        return self._list("/servers/detail", microversion)

    def delete(self, ids: Iterable[str], timeout: float = TIMEOUT) -> None:
        """Delete servers, and wait until they are gone."""
        deleted = set(ids)
        for server_id in deleted:
            with contextlib.suppress(exceptions.NotFound):
                self.compute.delete(f"/servers/{server_id}")
        waiting = polls(timeout, "servers to be deleted")
        while deleted & self._ids():
            next(waiting)

    def delete_all(self, timeout: float = TIMEOUT) -> None:
        """Delete this user's servers, or everyone's for the admin."""
        self.delete(self._ids(), timeout)

    def racks(self) -> dict[str, str]:
        """Return the rack of each host that has one. Only the admin may call it."""
        return {
            host: aggregate["metadata"]["rack"]
            for aggregate in self.compute.get("/os-aggregates").json()["aggregates"]
            if "rack" in aggregate["metadata"]
            for host in aggregate["hosts"]
        }

    def _settled(self, server_id: str, waiting: Iterator[None]) -> Server:
        # Nova records a fault just after it sets the ERROR status, or never.
        looks_for_fault = 10
        while True:
            server: Server = self.compute.get(f"/servers/{server_id}").json()["server"]
            if server["status"] == "ERROR" and "fault" not in server:
                looks_for_fault -= 1
                if looks_for_fault == 0:
                    return server
            elif server["status"] == "SHELVED_OFFLOADED" and server.get(HOST):
                # Nova ends the task before it clears the host.
                pass
            elif server["status"] != "BUILD" and not server["OS-EXT-STS:task_state"]:
                return server
            next(waiting)

    def _any_moving(self, ids: list[str]) -> bool:
        if not self._is_admin:
            return False
        pages = [self.compute.get("/os-migrations").json()]
        if "migrations_links" in pages[0]:
            # The newest come first, so one page is enough for one server.
            pages = [
                self.compute.get("/os-migrations", params={"instance_uuid": x}).json()
                for x in ids
            ]
        return any(
            migration["status"] in MOVING and migration["instance_uuid"] in ids
            for page in pages
            for migration in page["migrations"]
        )

    def _ids(self) -> set[str]:
        # Recent microversions load each server's request spec, even for this list.
        return {server["id"] for server in self._list("/servers", "2.1")}

    def _list(
        self, path: str, microversion: str | None = None, **query: str
    ) -> list[Server]:
        if self._is_admin:
            query["all_tenants"] = "true"
        version = microversion or self.compute.default_microversion
        servers: list[Server] = []
        while True:
            page = self.compute.get(path, params=query, microversion=version).json()
            servers += page["servers"]
            if "servers_links" not in page:
                return servers
            query["marker"] = servers[-1]["id"]


def polls(timeout: float, what: str) -> Iterator[None]:
    """Sleep a little at each ``next``, and raise once the time is up."""
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        time.sleep(0.25)
        yield
    raise SandboxError(f"waited {timeout:g} s for {what}")
