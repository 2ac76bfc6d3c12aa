"""Whether all the servers of a domain could be evacuated, if the domain were lost.

A domain survives only if the scheduling cycle has accepted each of its evacuations. It
fails only if that is proved: by counting room, or by a search of every order and host.
"""

import dataclasses
import enum
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cache, partial

import numpy as np

from nova_holistic.capacity import obstacles
from nova_holistic.capacity.doubts import MOST_NAMED, EvacuationDoubts
from nova_holistic.decision.outcome import Placed
from nova_holistic.decision.request import Operation
from nova_holistic.model.groups import Occupancy
from nova_holistic.model.hosts import HOST
from nova_holistic.model.problem import Kind
from nova_holistic.model.progress import Progress, silent
from nova_holistic.model.text import natural_key, some
from nova_holistic.shortlist.arrays import Mask
from nova_holistic.shortlist.rule_masks import RuleMasks
from nova_holistic.snapshot import flavors
from nova_holistic.snapshot.cloud import Server
from nova_holistic.snapshot.evacuation_order import EvacuationPlanner, OrderStatus
from nova_holistic.snapshot.scheduler import SnapshotScheduler
from nova_holistic.snapshot.simulation import why_never_scheduled
from nova_holistic.snapshot.state import Step
from nova_holistic.solver.clock import Deadline

CANNOT_SURVIVE, SURVIVAL_UNKNOWN = "cannot-survive", "survival-unknown"

#: A first try ends after this many refusals, each of which is slow in a large cloud.
_MOST_REFUSED = 10


class Outcome(enum.Enum):
    SURVIVES = enum.auto()
    #: No migration can change this.
    HOPELESS = enum.auto()
    FAILS = enum.auto()
    #: The time ran out before an order was found or ruled out.
    CUT_SHORT = enum.auto()
    #: They all fit, but something that may refuse them was left out.
    UNJUDGED = enum.auto()


@dataclasses.dataclass(frozen=True)
class Survival:
    """What the loss of one domain would come to."""

    #: Such as "rack r3".
    subject: str
    rows: Sequence[int]
    outcome: Outcome = Outcome.SURVIVES
    #: What is short, or what is not known.
    reason: str = ""
    #: The evacuations, if they all fit.
    steps: Sequence[Step] = ()

    @property
    def survives(self) -> bool:
        return self.outcome is Outcome.SURVIVES

    @property
    def fits(self) -> bool:
        """Whether it survives as far as the cloud file can show."""
        return self.outcome in (Outcome.SURVIVES, Outcome.UNJUDGED)

    @property
    def is_unknown(self) -> bool:
        return self.outcome in (Outcome.CUT_SHORT, Outcome.UNJUDGED)

    @property
    def problem(self) -> str:
        """The name of the problem, if it does not survive."""
        return SURVIVAL_UNKNOWN if self.is_unknown else CANNOT_SURVIVE


class SurvivalCheck:
    """Each method leaves the scheduler's state as it was, except ``evacuate``."""

    def __init__(
        self, scheduler: SnapshotScheduler, level: str, deadline: Deadline | None = None
    ) -> None:
        """After ``deadline``, even the first try at a domain raises OutOfTime."""
        self._scheduler, self._state = scheduler, scheduler.state
        self._deadline = deadline
        self.level = level = self._state.level(level)
        self._doubts = EvacuationDoubts(self._state)
        domains = defaultdict(list)
        for row, host in enumerate(self._state.inventory.hosts):
            named = level if host.is_labelled(level) else HOST
            domains[f"{named} {host.domain(named)}"].append(row)
        #: By subject. A host with no label at the level is a domain of its own.
        self.domains = {s: domains[s] for s in sorted(domains, key=natural_key)}

    def check_all(self, seconds: float, progress: Progress = silent) -> list[Survival]:
        """The domains that a first try does not decide share these seconds."""
        found = {}
        for nth, subject in enumerate(self.domains, 1):
            progress(f"Checking the loss of {subject}, {nth} of {len(self.domains)}")
            found[subject] = self.check(subject, 0)
        hard = [s for s, each in found.items() if each.outcome is Outcome.CUT_SHORT]
        deadline = Deadline(seconds)
        for nth, subject in enumerate(hard):
            if share := deadline.left / (len(hard) - nth):
                progress(f"Searching for a way to evacuate {subject}")
                found[subject] = self.check(subject, share)
        return list(found.values())

    def check(self, subject: str, seconds: float) -> Survival:
        state, rows = self._state, self.domains[subject]
        result = partial(Survival, subject, rows)
        if not (servers := self.servers(subject)):
            return result()
        known = [each for each in servers if not flavors.has_unknown_size(each)]
        reasons = ((s, why_never_scheduled(s, state.node_of(s))) for s in known)
        if named := [f"{s.name}: {why.rstrip('.')}" for s, why in reasons if why]:
            return result(Outcome.HOPELESS, some(named, MOST_NAMED))
        start = len(state.steps)
        with state.failed(rows):
            outcome, reason = self._evacuate_all(known, seconds)
            steps = state.steps[start:]
        if outcome is not Outcome.SURVIVES:
            return result(outcome, self._doubts.qualified(reason, known))
        if doubt := self._doubts.first(servers, steps):
            return result(Outcome.UNJUDGED, doubt, steps)
        return result(steps=steps)

    def servers(self, subject: str) -> list[Server]:
        return [s for row in self.domains[subject] for s in self._state.residents[row]]

    def _evacuate_all(
        self, servers: Sequence[Server], seconds: float
    ) -> tuple[Outcome, str]:
        state, start = self._state, len(self._state.steps)
        planner = EvacuationPlanner(self._scheduler, servers)
        if not (refused := planner.evacuate_in_turn(self.evacuate, _MOST_REFUSED)):
            return Outcome.SURVIVES, ""
        examples = self._explain(refused) if seconds else ""
        state.rewind(start)
        if proof := next(self._shortages(servers, refused), None):
            return proof
        if not planner.evacuate_in_turn(partial(self.evacuate, packs=False), 1):
            return Outcome.SURVIVES, ""
        state.rewind(start)
        status = planner.search(refused, Deadline(seconds)) if seconds else None
        if status is OrderStatus.FOUND:
            return Outcome.SURVIVES, ""
        if status is OrderStatus.NONE:
            return Outcome.FAILS, f"no order fits them all; in one, {examples}"
        return Outcome.CUT_SHORT, "the search for an order reached the time limit"

    def evacuate(self, server: Server, packs: bool = True) -> bool:
        """Evacuate to the fullest host that has room, or else to the emptiest.

        Naming a host is many times quicker than letting the scheduler choose.
        """
        if self._deadline:
            self._deadline.check()
        inventory = self._state.inventory
        if not (hosts := self.hosts_for(server) & inventory.has_room(server)).any():
            row = None
        else:
            fill = -inventory.fill if packs else inventory.fill
            row = int(np.where(hosts, fill, np.inf).argmin())
        return any(
            isinstance(outcome, Placed)
            for each in dict.fromkeys((row, None))
            for outcome in self._scheduler.schedule(
                [[server]], Operation.EVACUATION, each
            )
        )

    def hosts_for(self, server: Server) -> Mask:
        """The hosts that suit the server, and that its group's rules seem to allow."""
        state = self._state
        hosts = obstacles.suitable_hosts(state, server)
        if not server.group or not (group := state.group(server.group)).limits:
            return hosts
        name = group.partitions.get(state.key[server])
        kind = Kind(
            options=(),
            group=group,
            partitions=frozenset(() if name is None else [name]),
            source=state.hosts[state.node_of(server)],
        )
        masks = RuleMasks(
            kind,
            1,
            0,
            state.inventory.domains,
            state.settings,
            lambda _, level: Occupancy((), level),
        )
        return hosts & masks.allowed

    def _shortages(
        self, servers: Sequence[Server], refused: Collection[Server]
    ) -> Iterator[tuple[Outcome, str]]:
        """Proofs that the servers cannot all have room, the most general first."""
        state, inventory = self._state, self._state.inventory
        suitable = cache(partial(obstacles.suitable_hosts, state))
        for cell in dict.fromkeys(state.node_of(each).cell for each in refused):
            hosts = inventory.is_open & inventory.in_cell(cell)
            ours = [each for each in servers if state.node_of(each).cell == cell]
            if short := obstacles.lack_of_resources(state, ours, hosts):
                yield Outcome.HOPELESS, f"the other hosts are {short}"
        for server in refused:
            hosts = suitable(server)
            if obstacle := obstacles.lack_of_hosts(state, server, hosts):
                yield (
                    Outcome.FAILS if hosts.any() else Outcome.HOPELESS,
                    obstacle.reason,
                )
            rivals = [each for each in servers if not (suitable(each) & ~hosts).any()]
            confined = partial(obstacles.with_confinement, state, server)
            if short := obstacles.lack_of_resources(state, rivals, hosts):
                reason = f"the hosts that suit {server.name} are {short}"
                yield Outcome.FAILS, confined(reason)
            if short := obstacles.lack_of_places(state, server, rivals, hosts):
                yield Outcome.FAILS, confined(short)

    def _explain(self, refused: Collection[Server]) -> str:
        state = self._state
        found = (
            obstacles.lack_of_hosts(state, each, obstacles.suitable_hosts(state, each))
            or obstacles.refusal_by_rule(self._scheduler, each, Operation.EVACUATION)
            for each in list(refused)[:MOST_NAMED]
        )
        return "; ".join(each.reason for each in found if each)
