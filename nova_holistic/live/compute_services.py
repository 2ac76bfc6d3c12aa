"""Disabling and enabling hosts, through Nova's API."""

from collections.abc import Collection
from typing import NamedTuple

from nova_holistic.live.service import Service

DRAINED = "drained by nova-holistic"


class ComputeService(NamedTuple):
    id: str
    is_enabled: bool
    is_up: bool
    disabled_reason: str | None
    #: Changes with each heartbeat.
    updated_at: str | None


class ComputeServices:
    def __init__(self, compute: Service, reason: str = DRAINED) -> None:
        """The reason marks the hosts that this object has disabled."""
        self._compute, self._reason = compute, reason

    def read(self, host: str | None = None) -> dict[str, ComputeService]:
        """By host. A cell that does not answer is left out."""
        found = self._compute.get("/os-services", binary="nova-compute", host=host)
        return {
            each["host"]: ComputeService(
                each["id"],
                each["status"] == "enabled",
                each["state"] == "up",
                each["disabled_reason"],
                each["updated_at"],
            )
            for each in found["services"]
            if "id" in each
        }

    def disabled_by_us(self, host: str | None = None) -> dict[str, ComputeService]:
        return {
            name: each
            for name, each in self.read(host).items()
            if not each.is_enabled and each.disabled_reason == self._reason
        }

    def disable(self, hosts: Collection[str]) -> None:
        """A host that is disabled already keeps its reason."""
        change = {"status": "disabled", "disabled_reason": self._reason}
        for host in hosts:
            # Each is read just before its change, since Nova has no conditional one.
            if (service := self.read(host).get(host)) and service.is_enabled:
                self._compute.call("PUT", f"/os-services/{service.id}", change)

    def enable(self, host: str) -> bool:
        """Does nothing, and returns False, unless the host has our reason."""
        if service := self.disabled_by_us(host).get(host):
            self._compute.call(
                "PUT", f"/os-services/{service.id}", {"status": "enabled"}
            )
        return bool(service)
