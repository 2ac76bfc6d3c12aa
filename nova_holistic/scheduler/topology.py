"""Hosts' domains, from the aggregates that Nova keeps up to date in the scheduler."""

from collections.abc import Iterable, Sequence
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


class Topology:
    """A host keeps the labels that it is first seen with, so one serves a decision."""

    def __init__(self, host_manager: Any, levels: Sequence[str]) -> None:
        self._host_manager = host_manager
        self._levels = [level for level in levels if level != HOST]
        self._default_zone: str = cfg.CONF.default_availability_zone
        self._seen: dict[str, Host] = {}

    def host(self, name: str, node: str = "", cell: str = "") -> Host:
        if name not in self._seen:
            ids = list(self._host_manager.host_aggregates_map.get(name, ()))
            properties = _properties(map(self._host_manager.aggs_by_id.get, ids))
            self._seen[name] = labelled(
                name, properties, self._levels, self._default_zone
            )
        seen = self._seen[name]
        return Host(name, node, cell, seen.labels, seen.properties)

    def names(self, level: str) -> frozenset[str]:
        """Every domain of a level other than ``host``."""
        everywhere = _properties(list(self._host_manager.aggs_by_id.values()))
        named = everywhere.get(property_of(level), frozenset())
        return named | {self._default_zone} if level == ZONE else named


def _properties(aggregates: Iterable[Any]) -> dict[str, frozenset[str]]:
    # An aggregate may be deleted by another thread between the two look-ups.
    return properties_of(each.metadata for each in aggregates if each)
