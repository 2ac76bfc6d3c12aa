"""What is particular to NetBox's exports of devices."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from nova_holistic.labelling.listing import Entry, Listing, key_of
from nova_holistic.model.hosts import RACK

#: A rack's name is unique only within these.
SURROUNDINGS = ("site", "location")
_TYPICAL = {
    *SURROUNDINGS,
    "manufacturer",
    "device_type",
    "role",
    "device_role",
    "status",
}


def is_export(headings: Iterable[str]) -> bool:
    keys = set(map(key_of, headings))
    return {"name", RACK} <= keys and "host" not in keys and len(keys & _TYPICAL) > 1


def add(listing: Listing, devices: Sequence[tuple[Entry, str]]) -> None:
    """Each comes with its surroundings. Most may be no compute host."""
    sites = defaultdict(set)
    for entry, site in devices:
        sites[entry.domains.get(RACK, "").lower()].add(site)
    for entry, site in devices:
        if rack := entry.domains.get(RACK):
            rack = f"{site}/{rack}" if site and len(sites[rack.lower()]) > 1 else rack
            entry = entry._replace(
                domains={**entry.domains, RACK: rack.replace(",", "")}
            )
        earlier = listing.hosts.get(entry.host.lower(), entry)
        if earlier.domains == entry.domains:
            listing.add(entry)
        else:
            listing.namesakes[entry.host.lower()] = entry.place
