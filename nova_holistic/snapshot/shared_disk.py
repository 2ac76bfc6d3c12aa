"""The servers whose moves depend on pools of disk, which a cloud file does not have."""

from collections.abc import Iterable

from nova_holistic.snapshot.cloud import Cloud, Server

NOT_COUNTED = "The room in shared pools of disk was not counted"


class SharedDisk:
    def __init__(self, cloud: Cloud) -> None:
        self._hosts = {node.name for node in cloud.hosts if node.may_share_disk}
        self._with_ephemeral = {f.name for f in cloud.flavors if f.ephemeral or f.swap}

    def users(self, servers: Iterable[Server]) -> list[Server]:
        """Those that may have disk in a pool, which their ``resources`` leave out."""
        return [
            each
            for each in servers
            if self._hosts
            and "DISK_GB" not in each.resources
            and (each.image or each.flavor in self._with_ephemeral)
        ]

    def may_help(self, servers: Iterable[Server]) -> bool:
        """Whether one of these needs disk, and a pool on another host might have it."""
        return any(
            "DISK_GB" in each.resources
            and len(self._hosts) > (each.host in self._hosts)
            for each in servers
        )
