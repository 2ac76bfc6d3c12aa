"""Works out what must change for the aggregates to match a host list."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from nova_holistic.labelling.host_list import HostList
from nova_holistic.model.hosts import ZONE, properties_of, property_of

#: The property that marks an aggregate as managed. Its value is the level.
MANAGED = "holistic_managed"


@dataclass(eq=False)
class ManagedAggregate:
    """An aggregate that ``topology sync`` has created, or is about to create."""

    name: str
    level: str
    domain: str
    #: None until it is created.
    id: int | None = None
    is_marked: bool = False
    hosts: set[str] = field(default_factory=set)

    @property
    def metadata(self) -> dict[str, str]:
        return {property_of(self.level): self.domain, MANAGED: self.level}


class LabelChange(NamedTuple):
    """A change to the domain of one host, at one level."""

    host: str
    level: str
    leaves: Sequence[ManagedAggregate]
    joins: ManagedAggregate | None
    #: The new domain, or None if the host is left without one.
    domain: str | None


class LabelConflict(NamedTuple):
    """An aggregate that is not managed gives the host another domain."""

    host: str
    level: str
    domain: str
    aggregate: str


class AggregateDiff:
    """The differences between a host list and the cloud's aggregates."""

    def __init__(
        self,
        host_list: HostList,
        hosts: Mapping[str, str | None],
        aggregates: Sequence[Mapping[str, Any]],
        prune: bool,
    ) -> None:
        """``hosts`` maps each compute host to the zone that Nova shows for it."""
        self._zones = hosts
        self._by_name = {each["name"].lower(): each for each in aggregates}
        self.changes: list[LabelChange] = []
        self.conflicts: list[LabelConflict] = []
        #: Listed names that match no compute host, or match several.
        self.unknown: list[str] = []
        #: Hosts that an earlier run labelled, and that ``--prune`` would unlabel.
        self.absent: set[str] = set()
        self.managed: list[ManagedAggregate] = []

        wanted: dict[str, dict[str, str]] = defaultdict(dict)
        names = _HostMatcher(list(hosts))
        for entry in host_list.hosts.values():
            if not (host := names.match(entry.host)):
                self.unknown.append(entry.host)
                continue
            if place := host_list.duplicate_names.get(entry.host.lower()):
                raise host_list.fault(f"several devices are named {host}", place)
            domains = wanted[host]
            if any(domains.setdefault(k, v) != v for k, v in entry.domains.items()):
                cause = f"{host} is listed under two names, with different domains"
                raise host_list.fault(cause, entry.place)
        #: Compute hosts that the list leaves out.
        self.unlisted = sorted(set(hosts) - wanted.keys())
        listed = set(map(_short, self.unknown))
        for level in host_list.levels:
            self._compare(level, wanted, aggregates, prune, listed)
        if prune:
            self.absent.clear()

    @property
    def emptied(self) -> list[ManagedAggregate]:
        """The managed aggregates that will be left without a host."""
        left = {aggregate: set(aggregate.hosts) for aggregate in self.managed}
        for change in self.changes:
            for aggregate in change.leaves:
                left[aggregate].discard(change.host)
            if change.joins:
                left[change.joins].add(change.host)
        return [aggregate for aggregate, hosts in left.items() if not hosts]

    def _compare(
        self,
        level: str,
        wanted: Mapping[str, Mapping[str, str]],
        aggregates: Sequence[Mapping[str, Any]],
        prune: bool,
        listed: set[str],
    ) -> None:
        key = property_of(level)
        by_domain: dict[str, ManagedAggregate] = {}
        managed: dict[str, list[ManagedAggregate]] = defaultdict(list)
        unmanaged: dict[str, dict[str, str]] = defaultdict(dict)
        for each in aggregates:
            metadata = each["metadata"]
            if metadata.get(MANAGED) == level and key in metadata:
                found = ManagedAggregate(
                    each["name"],
                    level,
                    metadata[key],
                    each["id"],
                    True,
                    set(each["hosts"]),
                )
                self.managed.append(found)
                by_domain.setdefault(found.domain, found)
                for host in found.hosts:
                    managed[host].append(found)
            elif values := properties_of([metadata]).get(key):
                for host in each["hosts"]:
                    unmanaged[host] |= dict.fromkeys(values, each["name"])

        for host in sorted(wanted.keys() | managed.keys()):
            if not (domain := wanted.get(host, {}).get(level)):
                # Keep a host that seems to be listed, even if its service is missing.
                if managed[host] and (host in wanted or _short(host) not in listed):
                    self.absent.add(host)
                    if prune:
                        self.changes.append(
                            LabelChange(host, level, managed[host], None, None)
                        )
                continue
            if others := [a for value, a in unmanaged[host].items() if value != domain]:
                self.conflicts.append(LabelConflict(host, level, domain, others[0]))
                continue
            leaves = [each for each in managed[host] if each.domain != domain]
            joins = None
            is_default = level == ZONE and self._zones[host] == domain
            if len(leaves) == len(managed[host]) and not (
                unmanaged[host] or is_default
            ):
                if domain not in by_domain:
                    by_domain[domain] = self._new(level, domain)
                joins = by_domain[domain]
            if leaves or joins:
                self.changes.append(LabelChange(host, level, leaves, joins, domain))

    def _new(self, level: str, domain: str) -> ManagedAggregate:
        for name in _aggregate_names(level, domain):
            taken = self._by_name.get(name.lower())
            # Reuse an empty aggregate, which an interrupted run may have left.
            if not taken or not (taken["hosts"] or taken["metadata"]):
                break
        aggregate = ManagedAggregate(
            name, level, domain, taken["id"] if taken else None
        )
        self._by_name[name.lower()] = {"hosts": [], "metadata": aggregate.metadata}
        self.managed.append(aggregate)
        return aggregate


def _aggregate_names(level: str, domain: str) -> Iterator[str]:
    # MySQL compares names without their accents, and may not hold every character.
    name = f"holistic-{level}-{domain.encode('ascii', 'replace').decode()}"
    digest = domain
    if domain.isascii():
        yield name
    while True:
        digest = hashlib.sha256(digest.encode()).hexdigest()
        yield f"{name}-{digest[:8]}"


def _short(host: str) -> str:
    return host.lower().partition(".")[0]


class _HostMatcher:
    """Matches a name to a compute host, ignoring letter case and DNS domain."""

    def __init__(self, hosts: Sequence[str]) -> None:
        self._exact = set(hosts)
        self._whole: dict[str, set[str]] = defaultdict(set)
        self._short: dict[str, set[str]] = defaultdict(set)
        for host in hosts:
            self._whole[host.lower()].add(host)
            self._short[_short(host)].add(host)

    def match(self, name: str) -> str | None:
        if name in self._exact:
            return name
        short, dot, _ = name.lower().partition(".")
        found = self._whole.get(name.lower()) or (
            self._whole if dot else self._short
        ).get(short)
        return next(iter(found)) if found and len(found) == 1 else None
