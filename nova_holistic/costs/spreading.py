"""Keep hosts equally full."""

from nova_holistic.costs.fill import fills
from nova_holistic.model.layout import Amount, Layout
from nova_holistic.model.plugins import Cost


class Spreading(Cost):
    """Each server costs the share of its host that is in use once it is there."""

    def cost(self, layout: Layout) -> Amount:
        fill = fills(layout)
        return layout.rising(
            layout.by_host(),
            lambda host, nth: fill[host].used + (nth + 1) * fill[host].per_server,
        )
