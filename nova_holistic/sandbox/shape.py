"""The hosts of a sandbox, and how they are divided."""

import dataclasses

from nova_holistic.sandbox.errors import BadInput

# Every host costs threads and start-up time in the one Nova process.
MAX_HOSTS = 1000


@dataclasses.dataclass(frozen=True)
class Shape:
    """Identical hosts in identical racks. The last three fields describe one host."""

    racks: int = 4
    hosts_per_rack: int = 3
    zones: int = 1
    vcpus: int = 16
    memory_mb: int = 32 * 1024
    disk_gb: int = 500

    def __post_init__(self) -> None:
        for name, value in dataclasses.asdict(self).items():
            if value < 1:
                raise BadInput(f"{name.replace('_', ' ')} must be at least 1")
        if self.zones > self.racks:
            raise BadInput(f"{self.zones} zones need at least {self.zones} racks")
        if self.racks * self.hosts_per_rack > MAX_HOSTS:
            raise BadInput(f"a sandbox holds at most {MAX_HOSTS} hosts")

    @property
    def rack_hosts(self) -> dict[str, list[str]]:
        return {
            f"r{rack}": [f"r{rack}-h{n}" for n in range(1, self.hosts_per_rack + 1)]
            for rack in range(1, self.racks + 1)
        }

    @property
    def zone_hosts(self) -> dict[str, list[str]]:
        """The hosts of each zone. The racks are assigned to the zones in turn."""
        zones: dict[str, list[str]] = {}
        for index, hosts in enumerate(self.rack_hosts.values()):
            zones.setdefault(f"az{index % self.zones + 1}", []).extend(hosts)
        return zones

    @property
    def hosts(self) -> list[str]:
        return [host for hosts in self.rack_hosts.values() for host in hosts]
