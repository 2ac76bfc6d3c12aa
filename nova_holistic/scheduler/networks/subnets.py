"""One network's subnets, as a worker last saw them.

Each subnet of a routed network has a route to every other, so Neutron takes seconds to
list hundreds. Of such a network, only the subnets that are not known yet are asked for.
"""

import threading
import time
from collections.abc import Collection, Iterable, Mapping

from nova_holistic.model import neutron
from nova_holistic.model.neutron import Json
from nova_holistic.scheduler.concurrency import SharedReads
from nova_holistic.scheduler.networks.client import NeutronClient, NeutronUnavailable

_MOST_TO_LIST_AGAIN = 8


class Subnets:
    """Its methods call Neutron, with no limit on waiting."""

    def __init__(self, client: NeutronClient, network: str) -> None:
        self._client, self._network = client, network
        self._lock, self._reads = threading.Lock(), SharedReads(1)
        #: Both are by the subnet's id. They are replaced, and never changed in place.
        self.by_id: Mapping[str, Json] = {}
        self.segment_of: Mapping[str, str] = {}
        #: When all were last listed, by ``time.monotonic``.
        self.listed_at = 0.0

    @property
    def are_many(self) -> bool:
        return len(self.by_id) > _MOST_TO_LIST_AGAIN

    def list_all(self) -> None:
        def read() -> None:
            began, before = time.monotonic(), self.by_id.keys()
            found = self._client.listed(
                "subnets", network_id=self._network, fields=neutron.SUBNET_FIELDS
            )
            self._replace(before, found)
            self.listed_at = began

        self._reads.read(None, read)

    def add(self, segments: Collection[str], ids: Collection[str]) -> None:
        """Learn of those that are on these segments, or have these ids."""
        if not self.are_many:
            self.list_all()
            return
        found = self._having("segment_id", segments) + self._having("id", ids)
        self._replace((), found)

    def match(self, ids: set[str], before: Collection[str]) -> None:
        """``ids`` are all that the network had, some time after ``before``."""
        new = self._having("id", ids - self.by_id.keys())
        self._replace(set(before) - ids, new)

    def with_address(self, address: str) -> Json | None:
        """The subnet whose CIDR has the address, as it is now."""
        known = neutron.subnet_of_address(address, self.by_id.values())
        if known and self.are_many:
            self._replace([known["id"]], self._having("id", [known["id"]]))
        if not (known and self.are_many and known["id"] in self.by_id):
            self.list_all()
        return neutron.subnet_of_address(address, self.by_id.values())

    def _having(self, key: str, ids: Collection[str]) -> list[Json]:
        query = {"network_id": self._network, "fields": neutron.SUBNET_FIELDS}
        return self._client.having("subnets", key, sorted(ids), **query)

    def _replace(self, old: Iterable[str], new: Collection[Json]) -> None:
        if not all("segment_id" in each for each in new):
            raise NeutronUnavailable("The user in [neutron] may not see segments")
        with self._lock:
            gone = set(old)
            kept = {key: each for key, each in self.by_id.items() if key not in gone}
            self.by_id = kept | {each["id"]: each for each in new}
            self.segment_of = neutron.segments_by_subnet(self.by_id.values())
