"""Recognises and reads NetBox's exports of devices."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from nova_holistic.labelling.host_list import HostEntry, HostList, key_of
from nova_holistic.model.hosts import RACK

#: In NetBox, a rack's name is unique only within its site and location.
SITE_KEYS = ("site", "location")
_TYPICAL = {
    *SITE_KEYS,
    "manufacturer",
    "device_type",
    "role",
    "device_role",
    "status",
}


def is_export(headings: Iterable[str]) -> bool:
    keys = set(map(key_of, headings))
    return {"name", RACK} <= keys and "host" not in keys and len(keys & _TYPICAL) > 1


def add(host_list: HostList, devices: Sequence[tuple[HostEntry, str]]) -> None:
    """Add devices, each given with its site. Many of them may not be compute hosts."""
    sites = defaultdict(set)
    for entry, site in devices:
        sites[entry.domains.get(RACK, "").lower()].add(site)
    for entry, site in devices:
        if rack := entry.domains.get(RACK):
            rack = f"{site}/{rack}" if site and len(sites[rack.lower()]) > 1 else rack
            entry = entry._replace(
                domains={**entry.domains, RACK: rack.replace(",", "")}
            )
        earlier = host_list.hosts.get(entry.host.lower(), entry)
        if earlier.domains == entry.domains:
            host_list.add(entry)
        else:
            host_list.duplicate_names[entry.host.lower()] = entry.place
