"""Hosts' domains, from the aggregates that Nova keeps up to date in the scheduler."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from oslo_config import cfg

from nova_holistic.model.hosts import HOST, ZONE, Host

_ZONE_PROPERTY = "availability_zone"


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
            labels = {}
            for level in self._levels:
                values = self._values(properties, level)
                if len(values) == 1:
                    (labels[level],) = values
            self._seen[name] = Host(name, labels=labels, properties=properties)
        seen = self._seen[name]
        return Host(name, node, cell, seen.labels, seen.properties)

    def names(self, level: str) -> frozenset[str]:
        """Every domain of a level other than ``host``."""
        everywhere = _properties(list(self._host_manager.aggs_by_id.values()))
        return self._values(everywhere, level) | self._values({}, level)

    def _values(
        self, properties: Mapping[str, frozenset[str]], level: str
    ) -> frozenset[str]:
        if level == ZONE:
            return properties.get(_ZONE_PROPERTY) or frozenset([self._default_zone])
        return properties.get(level, frozenset())


def _properties(aggregates: Iterable[Any]) -> dict[str, frozenset[str]]:
    values: dict[str, set[str]] = defaultdict(set)
    # An aggregate may be deleted by another thread between the two look-ups.
    for aggregate in filter(None, aggregates):
        for key, value in aggregate.metadata.items():
            # Nova's filters read a comma as separating values, except in a zone's name.
            parts = [value] if key == _ZONE_PROPERTY else value.split(",")
            values[key].update(filter(None, map(str.strip, parts)))
    return {key: frozenset(each) for key, each in values.items()}
