"""Hosts' domains, from the aggregates that Nova keeps up to date in the scheduler."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from oslo_config import cfg

from nova_holistic.model.hosts import (
    HOST,
    ZONE,
    Host,
    labelled,
    properties_of,
    property_of,
)


class AggregateTopology:
    """A host keeps the labels that it is first seen with, so make one per attempt."""

    def __init__(self, host_manager: Any, levels: Sequence[str]) -> None:
        self._host_manager = host_manager
        self._levels = [level for level in levels if level != HOST]
        self._default_zone: str = cfg.CONF.default_availability_zone
        self._seen: dict[str, Host] = {}
        self._members: dict[tuple[str, str], list[str]] = {}

    def host(self, name: str, node: str = "", cell: str = "") -> Host:
        if name not in self._seen:
            properties = _properties(self.aggregates(name))
            self._seen[name] = labelled(
                name, properties, self._levels, self._default_zone
            )
        seen = self._seen[name]
        return Host(name, node, cell, seen.labels, seen.properties)

    def has(self, level: str) -> bool:
        return level == HOST or level in self._levels

    def aggregates(self, host: str) -> list[Any]:
        ids = list(self._host_manager.host_aggregates_map.get(host, ()))
        # An aggregate may be deleted by another thread between the two look-ups.
        return list(filter(None, map(self._host_manager.aggs_by_id.get, ids)))

    def having(self, key: str) -> list[Any]:
        """The aggregates with this property."""
        aggregates = list(self._host_manager.aggs_by_id.values())
        return [each for each in aggregates if key in each.metadata]

    def hosts_in(
        self, level: str, domain: str, all_hosts: Callable[[], Iterable[str]]
    ) -> list[str]:
        """``all_hosts`` is called only for the default zone: no aggregate lists it."""
        if level == HOST:
            return [domain]
        if (level, domain) == (ZONE, self._default_zone):
            return [n for n in all_hosts() if self.host(n).domain(level) == domain]
        if (level, domain) not in self._members:
            key = property_of(level)
            listed = {
                name: None
                for aggregate in list(self._host_manager.aggs_by_id.values())
                if domain in aggregate.metadata.get(key, "")
                for name in aggregate.hosts
            }
            self._members[level, domain] = [
                name for name in listed if self.host(name).domain(level) == domain
            ]
        return self._members[level, domain]

    def names(self, level: str) -> frozenset[str]:
        """Every domain of a level other than ``host``."""
        everywhere = _properties(list(self._host_manager.aggs_by_id.values()))
        named = everywhere.get(property_of(level), frozenset())
        return named | {self._default_zone} if level == ZONE else named


def _properties(aggregates: Iterable[Any]) -> dict[str, frozenset[str]]:
    return properties_of(each.metadata for each in aggregates)
