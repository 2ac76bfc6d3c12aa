"""The answer to ``nova-holistic capacity``."""

import enum
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nova_holistic.capacity import new_servers
from nova_holistic.capacity.counting import Count, ServerCounter
from nova_holistic.capacity.failover_counting import FailoverCounter
from nova_holistic.capacity.new_servers import BootOptions
from nova_holistic.model.progress import Progress, silent
from nova_holistic.model.text import natural_key
from nova_holistic.policy.policy_set import PolicySet
from nova_holistic.snapshot import omissions
from nova_holistic.snapshot.cloud import Cloud, Flavor, Omission, Server, Topic
from nova_holistic.snapshot.scheduler import SnapshotScheduler
from nova_holistic.snapshot.state import SnapshotState
from nova_holistic.solver.clock import Deadline

#: The label of the hosts that have no domain at a level. A label has no comma.
_UNLABELLED = "none, unlabelled"


class CountBound(enum.StrEnum):
    #: At least so many fit.
    LOWER = "lower"
    #: At most so many fit, because something that may refuse them was not judged.
    UPPER = "upper"


class FlavorCount(NamedTuple):
    name: str
    fits: int
    #: None if ``fits`` is exact.
    bound: CountBound | None
    #: No more than this fit.
    at_most: int
    #: What runs out first.
    limit: str
    #: The servers in each domain, in one placement of them all.
    by_domain: Mapping[str, int]

    @property
    def in_words(self) -> str:
        if self.bound is CountBound.LOWER:
            return f"at least {self.fits:,} (at most {self.at_most:,})"
        return f"at most {self.fits:,}" if self.bound else f"{self.fits:,}"


@dataclass(frozen=True)
class CapacityQuestion:
    boot: BootOptions = BootOptions()  # noqa: RUF009  # A tuple.
    #: The level at which the counts are broken down.
    by: str | None = None
    #: The level at which every domain must still survive.
    survive: str | None = None
    time_limit: float = 30


class CapacityReport:
    """Each flavor is counted alone, as if no server of the others were added."""

    def __init__(
        self,
        cloud: Cloud,
        policy_set: PolicySet,
        flavors: Sequence[Flavor],
        question: CapacityQuestion,
        progress: Progress = silent,
    ) -> None:
        cloud, servers = new_servers.add_to(cloud, flavors, question.boot)
        self._state = state = SnapshotState(cloud)
        self.by = question.by and state.level(question.by)
        self.survive = question.survive and state.level(question.survive)
        #: The names of the servers' networks.
        self.networks = [
            state.segments.entries[key].name
            for key in dict.fromkeys(p.network for s in servers for p in s.networks)
        ]
        asked = new_servers.as_answered(servers)
        evacuees = state.row if self.survive else ()
        self.left_out: Sequence[Omission] = omissions.left_out(
            cloud, [*asked, *evacuees]
        )

        scheduler, seconds = SnapshotScheduler(state, policy_set), question.time_limit
        counter = ServerCounter(scheduler)
        failover = self.survive and FailoverCounter(
            scheduler, self.survive, seconds, progress
        )
        self._has_doubts = bool(failover and failover.has_doubts)
        deadline = Deadline(seconds)
        self.counts: list[FlavorCount] = []
        for nth, server in enumerate(servers):
            progress(f"Counting {server.flavor}, {nth + 1} of {len(servers)}")
            # Even when the time is up, a flavor gets enough for an easy model.
            share = max(deadline.left / (len(servers) - nth), seconds / len(servers))
            count = counter.count(server, share)
            if failover:
                count = failover.count(server, count, share)
            self.counts.append(self._describe(server, count))

    def _describe(self, server: Server, count: Count) -> FlavorCount:
        fits, bound = count.least, None
        if count.most and (self._has_doubts or self._is_unjudged(server)):
            fits, bound = count.most, CountBound.UPPER
        elif count.least < count.most:
            bound = CountBound.LOWER
        by_domain = Counter[str]()
        if level := self.by:
            hosts = self._state.inventory.hosts
            for host, servers in zip(hosts, count.by_row.tolist(), strict=True):
                domain = host.domain(level) if host.is_labelled(level) else _UNLABELLED
                by_domain[domain] += servers
        in_order = {d: by_domain[d] for d in sorted(by_domain, key=natural_key)}
        name = server.flavor or ""
        return FlavorCount(name, fits, bound, count.most, count.limit, in_order)

    def _is_unjudged(self, server: Server) -> bool:
        of_one_kind = (Topic.NUMA_PCI, Topic.EXTRA_SPEC)
        return omissions.has_unjudged_fit(
            server, self._state.inventory.answer(server)
        ) or any(each.what not in of_one_kind for each in self.left_out)
