"""Read the checker's facts from the compute, placement and holistic APIs."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from keystoneauth1.exceptions import ClientException

from nova_holistic.sandbox.client import HOST, Client
from nova_holistic.sandbox.soak.facts import (
    Claim,
    Observation,
    ObservedHost,
    ObservedServer,
    Resources,
)

# Later microversions load each request spec, and leave an evacuated server stopped.
MICROVERSION = "2.94"

# The aggregate property that gives each level.
LEVELS = {"rack": "rack", "zone": "availability_zone"}


class Observer:
    def __init__(self, admin: Client) -> None:
        self._admin = admin
        listed = admin.placement.get("/resource_providers").json()
        self._providers = {
            provider["name"]: provider["uuid"]
            for provider in listed["resource_providers"]
        }

    def hosts(self) -> dict[str, ObservedHost]:
        """Return the hosts that are in a rack. This excludes the unmapped node."""
        domains: dict[str, dict[str, str]] = defaultdict(dict)
        for aggregate in self._compute("/os-aggregates")["aggregates"]:
            for host in aggregate["hosts"]:
                for level, key in LEVELS.items():
                    if key in aggregate["metadata"]:
                        domains[host][level] = aggregate["metadata"][key]
        return {
            host: ObservedHost(
                {"host": host, **levels}, self._capacity(host), self._version(host)
            )
            for host, levels in sorted(domains.items())
        }

    def snapshot(self) -> Observation:
        servers = {
            server["id"]: ObservedServer(
                server["status"],
                server[HOST] if server["OS-SRV-USG:launched_at"] else None,
                size(server["flavor"]),
            )
            # List the oldest first, so that a seed picks the same servers in each run.
            for server in reversed(self._admin.servers(MICROVERSION))
        }
        members = {g["id"]: frozenset(g["members"]) for g in self._groups()}
        return Observation(servers, self.allocations(), members)

    def allocations(self) -> dict[Claim, Resources]:
        return {
            (consumer, host): held["resources"]
            for host in self._providers
            for consumer, held in self._placement(host, "allocations").items()
        }

    def partitions(self, groups: Iterable[str]) -> dict[str, str]:
        """Return the partition of each member that is shown in one."""
        shown = (self._admin.holistic.get(f"/v1/groups/{g}/locality") for g in groups)
        return {
            member["server"]: member["partition"]
            for answer in shown
            for member in answer.json()["members"]
            if member["partition"]
        }

    def held(self, claim: Claim) -> Resources | None:
        """Return a claim's resources, or None if Placement does not answer."""
        consumer, host = claim
        try:
            found = self._placement(host, "allocations")
        except ClientException:
            return None
        return found[consumer]["resources"] if consumer in found else {}

    def _groups(self) -> list[dict[str, Any]]:
        # Nova cuts this list at [api] max_limit too, but gives no link to the rest.
        found: list[dict[str, Any]] = []
        while True:
            query = {"all_projects": "true", "offset": str(len(found))}
            page = self._compute("/os-server-groups", **query)["server_groups"]
            if not page:
                return found
            found += page

    def _capacity(self, host: str) -> Resources:
        return {
            name: int((each["total"] - each["reserved"]) * each["allocation_ratio"])
            for name, each in self._placement(host, "inventories").items()
        }

    def _version(self, host: str) -> int:
        shown = self._compute(f"/os-hypervisors/{self._providers[host]}")
        return int(shown["hypervisor"]["hypervisor_version"])

    def _compute(self, path: str, **query: str) -> Any:
        answer = self._admin.compute.get(path, params=query, microversion=MICROVERSION)
        return answer.json()

    def _placement(self, host: str, what: str) -> Any:
        path = f"/resource_providers/{self._providers[host]}/{what}"
        return self._admin.placement.get(path).json()[what]


def size(flavor: Mapping[str, Any]) -> Resources:
    return {
        "VCPU": flavor["vcpus"],
        "MEMORY_MB": flavor["ram"],
        "DISK_GB": flavor["disk"],
    }
