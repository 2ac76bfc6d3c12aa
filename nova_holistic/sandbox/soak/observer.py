"""Read the checker's facts from the compute and placement APIs."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from nova_holistic.sandbox.client import HOST, Client
from nova_holistic.sandbox.soak.facts import Host, Resources, Server, Snapshot

# Later ones load each server's request spec, and leave an evacuated server stopped.
MICROVERSION = "2.94"

# The aggregate property that gives each level.
LEVELS = {"rack": "rack", "zone": "availability_zone"}


class Observer:
    def __init__(self, admin: Client) -> None:
        self._admin = admin
        listed = admin.placement.get("/resource_providers").json()
        self._providers = {
            provider["name"]: f"/resource_providers/{provider['uuid']}"
            for provider in listed["resource_providers"]
        }

    def hosts(self) -> dict[str, Host]:
        domains: dict[str, dict[str, str]] = defaultdict(dict)
        for aggregate in self._compute("/os-aggregates")["aggregates"]:
            for host in aggregate["hosts"]:
                for level, key in LEVELS.items():
                    if key in aggregate["metadata"]:
                        domains[host][level] = aggregate["metadata"][key]
        return {
            host: Host({"host": host, **domains[host]}, self._capacity(host))
            for host in sorted(self._providers)
        }

    def snapshot(self) -> Snapshot:
        servers = {
            server["id"]: Server(
                server["status"],
                server[HOST] if server["OS-SRV-USG:launched_at"] else None,
                size(server["flavor"]),
            )
            # Oldest first, so that a seed picks like servers in like runs.
            for server in reversed(self._servers())
        }
        allocations = {
            (consumer, host): held["resources"]
            for host in self._providers
            for consumer, held in self._placement(host, "allocations").items()
        }
        groups = self._compute("/os-server-groups", all_projects="true")
        members = {g["id"]: frozenset(g["members"]) for g in groups["server_groups"]}
        return Snapshot(servers, allocations, members)

    def _servers(self) -> list[dict[str, Any]]:
        query = {"all_tenants": "true"}
        found: list[dict[str, Any]] = []
        while True:
            page = self._compute("/servers/detail", **query)
            found += page["servers"]
            if "servers_links" not in page:
                return found
            query["marker"] = found[-1]["id"]

    def _capacity(self, host: str) -> Resources:
        return {
            name: int((each["total"] - each["reserved"]) * each["allocation_ratio"])
            for name, each in self._placement(host, "inventories").items()
        }

    def _compute(self, path: str, **query: str) -> Any:
        answer = self._admin.compute.get(path, params=query, microversion=MICROVERSION)
        return answer.json()

    def _placement(self, host: str, what: str) -> Any:
        return self._admin.placement.get(f"{self._providers[host]}/{what}").json()[what]


def size(flavor: Mapping[str, Any]) -> Resources:
    return {
        "VCPU": flavor["vcpus"],
        "MEMORY_MB": flavor["ram"],
        "DISK_GB": flavor["disk"],
    }
