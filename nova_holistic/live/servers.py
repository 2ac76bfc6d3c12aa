"""What a snapshot keeps of each entry in Nova's list of servers."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

from nova_holistic.files.values import MOST_CHARACTERS
from nova_holistic.live.cells import CellDown
from nova_holistic.model import hints
from nova_holistic.snapshot import flavors
from nova_holistic.snapshot.cloud import Amounts, Flavor, Server


class ListedServer(NamedTuple):
    """Nova's own entry is several times larger, too large to keep for every server."""

    #: It has no host, group or resources yet.
    server: Server
    created: str
    host: str | None
    hypervisor: str | None
    #: Whether it is being built or moved.
    is_busy: bool
    #: Its root disk is 0 if it boots from a volume.
    flavor: Flavor
    group_hint: Sequence[str]

    @classmethod
    def of(cls, listed: Mapping[str, Any], immovable: str | None) -> Self:
        if "name" not in listed:
            raise CellDown(f"Nova has no answer about server {listed['id']}")
        flavor = defaultdict(int, listed.get("flavor") or {})
        stored_hints = listed.get("scheduler_hints") or {}
        server = Server(
            name=listed["name"].strip() or listed["id"],
            id=listed["id"],
            project=listed["tenant_id"],
            user=listed["user_id"],
            status=listed["status"],
            flavor=(listed.get("flavor") or {}).get("original_name"),
            image=(listed.get("image") or {}).get("id"),
            zone=listed.get("pinned_availability_zone"),
            hints=_hints(stored_hints),
            extra_specs=extra_specs(flavor),
            immovable=immovable,
        )
        root = flavor["disk"] if server.image else 0
        sizes = (flavor["vcpus"], flavor["ram"], root)
        swap = int(flavor["swap"] or 0)
        return cls(
            server,
            listed.get("created") or "",
            listed.get("OS-EXT-SRV-ATTR:host"),
            listed.get("OS-EXT-SRV-ATTR:hypervisor_hostname"),
            server.status == "BUILD" or bool(listed.get("OS-EXT-STS:task_state")),
            Flavor("", *sizes, server.extra_specs, flavor["ephemeral"], swap),
            stored_hints.get("group", ()),
        )

    @property
    def size(self) -> Amounts:
        """The resources of a server that has no allocation, from its flavor."""
        return flavors.size(self.flavor, self.flavor.extra_specs)


def extra_specs(flavor: Mapping[str, Any]) -> dict[str, str]:
    specs = flavor.get("extra_specs") or {}
    return {key: value for key, value in specs.items() if key.strip() and value.strip()}


def _hints(stored: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """The hints that the tools use, trimmed so that the file can always be read."""
    found: dict[str, list[str]] = defaultdict(list)
    for key in stored:
        if hints.is_ours(key) or key in hints.HOST_HINTS:
            values = (each.strip()[:MOST_CHARACTERS] or "?" for each in stored[key])
            found[key.strip()[:100].strip()] += values
    return dict(found)
