"""What a cloud's aggregates say of its hosts."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from nova_holistic.model.hosts import DEFAULT_ZONE, ZONE, Host, labelled, properties_of


def label_hosts(
    zones: Mapping[str, str | None],
    aggregates: Iterable[Mapping[str, Any]],
    levels: Sequence[str],
) -> dict[str, Host]:
    """``zones`` has each host, with the zone that Nova shows for its service."""
    metadata = defaultdict(list)
    for aggregate in aggregates:
        for name in aggregate["hosts"]:
            metadata[name].append(aggregate["metadata"])
    return {
        name: labelled(
            name, properties_of(metadata[name]), (ZONE, *levels), zone or DEFAULT_ZONE
        )
        for name, zone in zones.items()
    }
