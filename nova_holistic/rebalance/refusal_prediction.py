"""Predicts which servers Nova will refuse to migrate, using only reads.

A preview must send Nova no action request. The prediction knows only the usual causes.
It cannot see a Cyborg port, or the image of a server that boots from a volume.
"""

from collections.abc import Mapping
from typing import Any

from nova_holistic.live.service import CloudError, Service
from nova_holistic.rebalance.failures import Attempt, refused
from nova_holistic.rebalance.plan import Method
from nova_holistic.snapshot.cloud import Cloud, Omission

#: What Nova takes for true in an extra spec.
_YES = ("1", "t", "true", "on", "y", "yes")


class RefusalPredictor:
    def __init__(self, compute: Service) -> None:
        self._compute = compute
        #: The servers whose shares the user may not list.
        self.unchecked: set[str] = set()

    def refusal(self, server: str, method: Method = Method.LIVE) -> str | None:
        found = (self._compute.find(f"/servers/{server}") or {}).get("server", {})
        specs = (found.get("flavor") or {}).get("extra_specs") or {}
        image = (found.get("image") or {}).get("properties") or {}
        if cause := _cause(specs, image, method):
            return cause
        has_share = method is Method.LIVE and self._has_share(server)
        return "it has a share" if has_share else None

    @property
    def omissions(self) -> list[Omission]:
        message = (
            "You may not list the shares of every server, so this plan may have a "
            "server that Nova will not move."
        )
        return [Omission("shares", message)] if self.unchecked else []

    def _has_share(self, server: str) -> bool:
        try:
            found = self._compute.find(f"/servers/{server}/shares")
        except CloudError as error:
            if error.status != 403:
                raise
            self.unchecked.add(server)
            return False
        return bool(found and found["shares"])


def refusals_in(cloud: Cloud) -> dict[Attempt, str]:
    """The prediction for a cloud file, as ``PlanOptions.refusals``."""
    found = {}
    for server in cloud.servers:
        for method in Method if server.extra_specs or server.not_evacuable else ():
            cause = _cause(server.extra_specs, {}, method)
            # What keeps a server from an evacuation keeps it from a live migration.
            if method is Method.LIVE and not _keeps_secret_on_host(server.extra_specs):
                cause = cause or server.not_evacuable
            if cause:
                found[server.id or server.name, method] = refused(cause)
    return found


def _keeps_secret_on_host(specs: Mapping[str, str]) -> bool:
    """From Nova 33, a vTPM can move if its host keeps the secret."""
    return specs.get("hw:tpm_secret_security") == "host"


def _cause(
    specs: Mapping[str, str], image: Mapping[str, Any], method: Method
) -> str | None:
    def values(name: str) -> list[str]:
        both = (specs.get(f"hw:{name}"), image.get(f"hw_{name}"))
        return [str(each).strip().lower() for each in both if each]

    if specs.get("accel:device_profile"):
        return "it has a Cyborg device"
    if method is Method.COLD:
        return None
    if values("tpm_version") and not _keeps_secret_on_host(specs):
        return "it has a vTPM"
    if any(each in _YES for each in values("mem_encryption")):
        return "it has encrypted memory"
    return None
