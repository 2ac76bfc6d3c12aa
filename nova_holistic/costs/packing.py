"""Fill hosts that are in use, and keep empty ones empty."""

from nova_holistic.costs.fill import fills
from nova_holistic.model.layout import Amount, Layout
from nova_holistic.model.plugins import Cost


class Packing(Cost):
    """Each host that gets a server costs the share of it that was free."""

    def cost(self, layout: Layout) -> Amount:
        fill = fills(layout)
        return layout.total(
            (1 - fill[host].used) * layout.any(servers)
            for host, servers in layout.by_host().items()
        )
