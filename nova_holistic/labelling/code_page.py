"""Stops a list whose code page was guessed from relabelling hosts by mistake.

Every Windows code page agrees on ASCII. Any other name may have been misread, and would
then stand for a new domain: one rack would count as two.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from nova_holistic.labelling.changes import AggregateDiff
from nova_holistic.labelling.host_list import NAME_THE_ENCODING, HostList
from nova_holistic.model.hosts import properties_of, property_of
from nova_holistic.model.text import quoted


def guessed(host_list: HostList) -> dict[str, Any]:
    """Return the names that may have been misread, each with its first place."""
    places: dict[str, Any] = {}
    for entry in host_list.hosts.values() if host_list.is_guessed else ():
        for name in (entry.host, *entry.domains, *entry.domains.values()):
            if not name.isascii():
                places.setdefault(name, entry.place)
    return places


def check(
    host_list: HostList,
    difference: AggregateDiff,
    aggregates: Sequence[Mapping[str, Any]],
) -> None:
    """Refuse a new name that may be a misreading of one that the cloud has."""
    places = guessed(host_list)
    for name in _harmful(host_list, difference, aggregates) if places else ():
        if name in places:
            raise host_list.fault(
                f"{quoted(name)} is new to this cloud and may be misread, since the "
                f"file is not UTF-8; {NAME_THE_ENCODING}",
                places[name],
            )


def _harmful(
    host_list: HostList,
    difference: AggregateDiff,
    aggregates: Sequence[Mapping[str, Any]],
) -> list[str]:
    """Return the names that would relabel a host if they were misread."""
    properties = properties_of([each["metadata"] for each in aggregates])
    names = []
    for level in host_list.levels:
        known = set(properties.get(property_of(level), ()))
        listed = {entry.domains.get(level) for entry in host_list.hosts.values()}
        # A new name may be a misreading of a known domain that is not listed.
        is_one_missing = any(not domain.isascii() for domain in known - listed)
        names += [
            change.domain
            for change in difference.changes
            if change.level == level and change.domain and change.domain not in known
            if is_one_missing or any(not a.domain.isascii() for a in change.leaves)
        ]
    if any(not (c.domain or c.host.isascii()) for c in difference.changes):
        # The host that is pruned may be listed under one of these.
        names += difference.unknown
    return names
