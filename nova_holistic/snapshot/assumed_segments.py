"""A safe guess at where servers must stay, if Neutron could not be asked.

Nova's aggregates show which hosts each segment has, but not which servers are on it.
So each server is taken to be on every segment that its host is on.
"""

from collections import defaultdict
from collections.abc import Iterator

from nova_holistic.model import neutron
from nova_holistic.snapshot.cloud import Cloud, Omission, Topic
from nova_holistic.snapshot.network_entries import NetworkEntry, Port, Segment

_NAME = "unknown"


def in_aggregates(cloud: Cloud) -> dict[str, list[str]]:
    """By the id of each segment that the hosts' aggregates name, those hosts."""
    found: dict[str, dict[str, None]] = defaultdict(dict)
    for node in cloud.hosts:
        for segment in filter(None, map(neutron.segment_of_aggregate, node.aggregates)):
            found[segment][node.name] = None
    return {segment: list(hosts) for segment, hosts in found.items()}


def add_to(cloud: Cloud) -> None:
    if not (hosts := in_aggregates(cloud)):
        return
    segments = [Segment(key, hosts=names) for key, names in hosts.items()]
    cloud.networks = [NetworkEntry(_NAME, segments=segments, assumed=True)]
    ports: dict[str | None, tuple[Port, ...]] = defaultdict(tuple)
    for key, names in hosts.items():
        for name in names:
            ports[name] += (Port(_NAME, key),)
    for server in cloud.servers:
        server.networks = ports[server.host]


def omissions(cloud: Cloud) -> Iterator[Omission]:
    if any(each.assumed for each in cloud.networks):
        yield Omission(
            Topic.NETWORKS,
            "The servers' segments and the free addresses are unknown, so each server "
            "is kept on every segment that its host is on.",
        )
