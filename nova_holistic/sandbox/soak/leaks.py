"""Follow each stray claim until it is freed, or until its time is up."""

import dataclasses
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping

from nova_holistic.sandbox.soak.facts import Claim, Resources

#: Seconds after a fault by which the scheduler must have freed what was left.
GRACE = 300


@dataclasses.dataclass
class _Leak:
    resources: Resources
    since: float
    deadline: float
    is_overdue: bool = False


class Leaks:
    """Tracks stray claims. ``held`` reads one, or gives None if Placement is down."""

    def __init__(
        self,
        held: Callable[[Claim], Resources | None],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._held = held
        self._clock = clock
        self._lock = threading.Lock()
        self._leaks: dict[Claim, _Leak] = {}
        #: For each claim that was freed in time, the seconds until that was seen.
        self.freed: list[float] = []

    @property
    def outstanding(self) -> dict[Claim, Resources]:
        with self._lock:
            return {claim: leak.resources for claim, leak in self._leaks.items()}

    @property
    def are_all_overdue(self) -> bool:
        with self._lock:
            return all(leak.is_overdue for leak in self._leaks.values())

    def add(self, claims: Mapping[Claim, Resources], fault: float | None) -> None:
        """Track claims. ``fault`` is the time of their cause; None allows no delay."""
        since = self._clock() if fault is None else fault
        deadline = since if fault is None else since + GRACE
        with self._lock:
            for claim, resources in claims.items():
                self._leaks.setdefault(claim, _Leak(resources, since, deadline))

    def look(self) -> None:
        """Read the claims again. Call it often, or a late release could pass."""
        with self._lock:
            for claim, leak in list(self._leaks.items()):
                if leak.is_overdue or (held := self._held(claim)) is None:
                    continue
                now = self._clock()
                if Counter(held) >= Counter(leak.resources):
                    leak.is_overdue = now >= leak.deadline
                else:
                    self.freed.append(now - leak.since)
                    del self._leaks[claim]

    def take_overdue(self) -> list[Claim]:
        with self._lock:
            overdue = [claim for claim, leak in self._leaks.items() if leak.is_overdue]
            for claim in overdue:
                del self._leaks[claim]
        return overdue
