"""Predicts which servers Nova will refuse to live-migrate, using only reads.

A preview must send Nova no action request. The prediction knows only the usual causes.
It cannot see a Cyborg port, or the image of a server that boots from a volume.
"""

from collections.abc import Mapping
from typing import Any

from nova_holistic.live.service import CloudError, Service

#: What Nova takes for true in an extra spec.
_YES = ("1", "t", "true", "on", "y", "yes")


class RefusalPredictor:
    def __init__(self, compute: Service) -> None:
        self._compute = compute
        #: The servers whose shares the user may not list.
        self.unchecked: set[str] = set()

    def refusal(self, server: str) -> str | None:
        found = self._compute.find(f"/servers/{server}")
        if cause := found and _cause(found["server"]):
            return f"it has {cause}"
        return "it has a share" if self._has_share(server) else None

    def _has_share(self, server: str) -> bool:
        try:
            found = self._compute.find(f"/servers/{server}/shares")
        except CloudError as error:
            if error.status != 403:
                raise
            self.unchecked.add(server)
            return False
        return bool(found and found["shares"])


def _cause(server: Mapping[str, Any]) -> str | None:
    specs = (server.get("flavor") or {}).get("extra_specs") or {}
    image = (server.get("image") or {}).get("properties") or {}

    def values(name: str) -> list[str]:
        both = (specs.get(f"hw:{name}"), image.get(f"hw_{name}"))
        return [str(each).strip().lower() for each in both if each]

    if specs.get("accel:device_profile"):
        return "a Cyborg device"
    # From Nova 33, a vTPM can move if its host keeps the secret.
    if values("tpm_version") and specs.get("hw:tpm_secret_security") != "host":
        return "a vTPM"
    if any(each in _YES for each in values("mem_encryption")):
        return "encrypted memory"
    return None
