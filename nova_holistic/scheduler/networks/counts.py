"""A network's free addresses: counting them, and keeping a count up to date.

To count, Neutron loads every address in use: seconds, for 100,000 ports. To list the
ports that have changed since is cheap, and bounds what each segment can have lost.
"""

import dataclasses
import datetime
import time
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Self

from nova_holistic.model import neutron
from nova_holistic.model.neutron import Json
from nova_holistic.scheduler.networks.client import NeutronClient, start

#: Covers Neutron's clock being behind ours, and a change that is slow to commit.
OVERLAP = datetime.timedelta(seconds=15)
#: Neutron's time to count addresses grows with both.
_MANY_SUBNETS, _MANY_ADDRESSES = 32, 3000
#: To list more ports than this takes about as long as a count.
_MOST_CHANGES = 500

#: A network's subnets by id, and a function that lists them as they are now.
Subnets = Mapping[str, Json]
ListSubnets = Callable[[], Subnets]


@dataclasses.dataclass(frozen=True, kw_only=True)
class FreeAddresses:
    network: str
    subnets: Subnets
    #: By segment, as Neutron counted them.
    counted: Mapping[str, int]
    #: The count takes Neutron too long to be repeated for each request.
    is_costly: bool
    #: The segment of each address of each port that has changed since the count.
    changed: Mapping[str, list[str]] = dataclasses.field(default_factory=dict)
    #: By ``time.monotonic``, just before Neutron was asked: to count, and at all.
    counted_at: float
    checked_at: float
    #: The time from which changes may be missing here.
    unseen_since: datetime.datetime

    @classmethod
    def count(cls, client: NeutronClient, network: str, subnets: ListSubnets) -> Self:
        now, since, listing = time.monotonic(), changes_from_now(), start(subnets)
        availability, listed = client.availability(network), listing.result()
        found = neutron.addresses(listed.values(), availability)
        return cls(
            network=network,
            subnets=listed,
            counted={segment: each.free for segment, each in found.items()},
            is_costly=len(listed) > _MANY_SUBNETS
            or availability["used_ips"] > _MANY_ADDRESSES,
            counted_at=now,
            checked_at=now,
            unseen_since=since,
        )

    def caught_up(self, client: NeutronClient, subnets: ListSubnets) -> Self | None:
        """None if so much has changed that it needs a new count."""
        now, since, listing = time.monotonic(), changes_from_now(), start(subnets)
        ports = client.first(
            "ports",
            _MOST_CHANGES,
            network_id=self.network,
            changed_since=neutron.timestamp(self.unseen_since),
            fields=neutron.PORT_FIELDS,
        )
        if listing.result() != self.subnets or ports is None:
            return None
        segment_of, changed = neutron.segments_by_subnet(self.subnets.values()), {}
        for port in ports:
            its = (each["subnet_id"] for each in port["fixed_ips"])
            changed[port["id"]] = [segment_of[s] for s in its if s in segment_of]
        return dataclasses.replace(
            self,
            changed={**self.changed, **changed},
            checked_at=now,
            unseen_since=since,
        )

    @cached_property
    def at_least(self) -> Mapping[str, int]:
        """By segment, when Neutron was last asked. Any changed port may be new."""
        free = dict(self.counted)
        for segments in self.changed.values():
            for segment in segments:
                free[segment] = max(0, free[segment] - 1)
        return free


def changes_from_now() -> datetime.datetime:
    """The ``changed_since`` that will show every change after this moment."""
    return datetime.datetime.now(datetime.UTC) - OVERLAP
