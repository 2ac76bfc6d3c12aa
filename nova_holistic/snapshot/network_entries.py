"""A cloud file's networks, and its servers' ports. Each field is a key of the file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Port:
    """One entry of a server's ``networks``."""

    #: The network's key.
    network: str
    #: The key of the segment that its address is on. None until it has an address.
    segment: str | None = None
    #: False if the port never gets an address.
    fixed_ip: bool = True

    @property
    def needs_address(self) -> bool:
        return self.fixed_ip and not self.segment


@dataclass(slots=True, eq=False)
class Segment:
    name: str
    id: str | None = None
    hosts: Sequence[str] = ()
    #: How many servers' ports it could have. None if they cannot run out.
    addresses: int | None = None
    #: How many of those are taken, though not by the ports of the file's servers.
    reserved: int = 0
    #: The hosts that are wired to it, but that its aggregate and ``hosts`` lack.
    unlisted_hosts: Sequence[str] = ()
    #: These two are other ways to give ``hosts`` and ``reserved``. Reading a file
    #: clears them.
    topology: Mapping[str, Sequence[str]] = field(default_factory=dict)
    free: int | None = None

    @property
    def key(self) -> str:
        return self.id or self.name

    def set_free(self, free: int, ports: int) -> None:
        """``ports`` counts those of the file's servers that are on the segment."""
        # A port may have an address that is outside the allocation pools.
        self.addresses = max(self.addresses or 0, free + ports)
        self.reserved, self.free = self.addresses - free - ports, None


@dataclass(slots=True, eq=False)
class NetworkEntry:
    name: str
    id: str | None = None
    #: Empty for a network that is not routed.
    segments: Sequence[Segment] = ()
    #: The free addresses of a network that is not routed. None if there are plenty.
    free: int | None = None
    #: It stands for all routed networks, of which only the segments' hosts are known.
    assumed: bool = False

    @property
    def key(self) -> str:
        return self.id or self.name
