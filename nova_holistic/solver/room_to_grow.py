"""The last of the aims: a group opens domains in which it has room to grow."""

from collections.abc import Iterator

from nova_holistic.model.layout import Amount, Layout
from nova_holistic.model.plugins import Cost


class RoomToGrow(Cost):
    """Each server counts the shortfall of its host's domain.

    Operators do not list it among the costs. So no order of theirs can put it above a
    tenant's wish or a policy's warning.
    """

    def aims(self, layout: Layout) -> Iterator[Amount]:
        return (aim for _, aim in self.named_aims(layout))

    def named_aims(self, layout: Layout) -> Iterator[tuple[str, Amount]]:
        if any(kind.shortfalls for kind in layout.problem.kinds):
            total = layout.total(
                slot.kind.shortfalls.get(slot.host, 0) * slot.servers
                for slot in layout.slots
            )
            yield "room for the group to grow", total
