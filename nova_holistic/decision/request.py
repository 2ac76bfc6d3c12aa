"""One request to place servers."""

import enum
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from nova_holistic.decision.outcome import Deferred, Outcome, Placed, Refused
from nova_holistic.model.hints import Hints

if TYPE_CHECKING:
    from nova_holistic.decision.ports import PatternRules


class Operation(enum.Enum):
    BOOT = enum.auto()
    #: A migration, a resize or an unshelve.
    MOVE = enum.auto()
    EVACUATION = enum.auto()


@dataclass(eq=False, kw_only=True)
class SchedulingRequest:
    """Servers that are alike, and are placed all or not at all.

    Each backend has a subclass, such as ``NovaRequest``, which adds what its own ports
    need to know. The solver sees only a ``model.problem.Request``: a kind and a count.
    """

    #: Their ids. Only a boot can have more than one.
    servers: Sequence[str]
    operation: Operation
    project: str
    hints: Hints
    #: The id of their server group.
    group: str | None = None
    #: The host that a move leaves. A shelved server has none.
    source: str | None = None
    #: The only host that a move may go to, if an admin has named one.
    requested_host: str | None = None
    is_pinned_to_zone: bool = False
    #: How many alternates to find for each server.
    alternates: int = 0
    #: For a server of a deployed pattern.
    pattern: "PatternRules | None" = None
    #: While a pattern is planned: the role, and which of its servers these are.
    role: str = ""
    numbers: Sequence[int] = ()
    #: False once the request has waited as long as it may for other servers' builds.
    may_wait: bool = field(default=True, init=False)
    outcome: Outcome | None = field(default=None, init=False)

    @property
    def likeness(self) -> Hashable:
        """Equal for requests of one group whose servers are interchangeable."""
        return self.servers[0]

    @property
    def is_boot(self) -> bool:
        return self.operation is Operation.BOOT

    @property
    def is_placed(self) -> bool:
        return isinstance(self.outcome, Placed)

    def wait_for(self, servers: Collection[str]) -> None:
        deferred = Deferred(frozenset(servers))
        self.outcome = deferred if self.may_wait else Refused.after_waiting(deferred)
