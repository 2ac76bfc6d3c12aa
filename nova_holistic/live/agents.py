"""Which hosts are on which physical networks, as Neutron's agents report it.

Neutron maps segments to hosts from these reports. It copies that to Nova's aggregates
only once, and stops at the first host that Nova refuses, such as a network node.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from nova_holistic.model.neutron import Json

FIELDS = ("id", "host", "configurations")


def hosts_by_physical_network(agents: Iterable[Json]) -> dict[str, set[str]]:
    found = defaultdict(set)
    for agent in agents:
        for name in _physical_networks(agent["configurations"] or {}):
            found[name].add(agent["host"])
    return found


def _physical_networks(configurations: Json) -> Iterator[str]:
    for key in ("bridge_mappings", "interface_mappings", "device_mappings"):
        yield from configurations.get(key) or ()
    # OVN gives one string, such as "rack1:br-rack,physnet1:br-ex".
    for each in filter(None, (configurations.get("bridge-mappings") or "").split(",")):
        yield each.partition(":")[0].strip()
