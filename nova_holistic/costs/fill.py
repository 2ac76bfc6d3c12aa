"""How full hosts are, as the mean over the resources that the servers use."""

from statistics import fmean
from typing import NamedTuple

from nova_holistic.model.hosts import Host
from nova_holistic.model.layout import Layout


class Fill(NamedTuple):
    used: float
    per_server: float


def fills(layout: Layout) -> dict[Host, Fill]:
    """Shares of capacity, for each host in the layout."""
    hosts = {slot.host for slot in layout.slots}
    shares: dict[Host, list[tuple[float, float]]] = {host: [] for host in hosts}
    # From the problem, not the slots, so that every layout is priced alike.
    for host in hosts:
        for option in layout.problem.options_on[host]:
            for resource, amount in option.uses.items():
                capacity, used = layout.problem.inventories[resource]
                if capacity:
                    shares[host].append((min(1, used / capacity), amount / capacity))
    return {
        host: Fill(*map(fmean, zip(*pairs or [(0, 0)], strict=True)))
        for host, pairs in shares.items()
    }
