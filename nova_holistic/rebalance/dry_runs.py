"""Dry runs of the moves whose NUMA, PCI or bandwidth fit the planner cannot judge."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

from nova_holistic.live.service import CloudError, Service
from nova_holistic.model import faults
from nova_holistic.model.text import some
from nova_holistic.rebalance.migrations import MoveRejected
from nova_holistic.rebalance.plan import Move
from nova_holistic.snapshot import omissions
from nova_holistic.snapshot.cloud import Cloud, Omission, Server, Topic
from nova_holistic.snapshot.cloud_state import likeness
from nova_holistic.snapshot.eligibility import EligibilityTable

#: A server that this many hosts have refused stays where it is.
_MOST_REFUSALS = 20


class MoveDryRuns:
    """Keeps the scheduler's refusals, which hold for one reading of the cloud."""

    def __init__(self, api: Service, cloud: Cloud) -> None:
        self._api = api
        table = EligibilityTable(cloud)
        servers = [
            server
            for server in cloud.servers
            if (answer := table.answer(server)) and answer.needs_dry_run
        ]
        names: dict[Hashable, str] = {}
        #: By id, the servers that need dry runs. Those that are alike share a name.
        self._kinds: dict[str | None, str] = {}
        for each in servers:
            # The fit does not depend on a server's measured use, or on its addresses.
            kind = likeness(dataclasses.replace(each, usage={}, networks=()))
            self._kinds[each.id] = names.setdefault(kind, f"NUMA_PCI_{len(names) + 1}")
        self._hosts = {each.id: each.host for each in servers}
        #: By kind, the most servers that a host can have.
        self._limits: dict[str, dict[str, int]] = defaultdict(dict)
        self._verdicts: dict[tuple[object, ...], str | None] = {}
        self._refusal_counts = Counter[str | None]()
        #: By the id of a server, the hosts that it does not fit on, and why.
        self.refused_hosts: dict[str, dict[str, str]] = defaultdict(dict)
        #: What could not be confirmed of the latest plan.
        self.omissions: list[Omission] = []

    def confirm(self, moves: Sequence[Move]) -> bool:
        """Tries each move. False means that one was refused, so plan again.

        The scheduler sees the cloud as it is now, and is told of earlier arrivals. If
        it refuses a move that an earlier one may make possible, that proves nothing.
        """
        arrivals: dict[str, list[str]] = defaultdict(list)
        unconfirmed: dict[str, list[Server]] = defaultdict(list)
        is_confirmed = True
        for position, move in enumerate(moves):
            if (server := move.server.id or "") not in self._kinds:
                continue
            if server in arrivals[move.source]:
                arrivals[move.source].remove(server)
            after = arrivals[move.destination]
            try:
                reason = self._cached_refusal(move, after)
            except CloudError as error:
                unconfirmed[error.reason or str(error)].append(move.server)
                continue
            earlier = moves[:position]
            if reason and not any(_may_lift(e, move, reason) for e in earlier):
                self._record(move, reason, after)
                is_confirmed = False
                continue
            if reason:
                unconfirmed["It depends on earlier moves."].append(move.server)
            after.append(server)
        self.omissions = [
            Omission(
                Topic.NUMA_PCI,
                f"No dry run confirmed {omissions.unjudged_fit(servers)} for "
                f"{some((each.name for each in servers), 5)}. {why}",
            )
            for why, servers in unconfirmed.items()
        ]
        return is_confirmed

    def check(self, move: Move) -> None:
        """Tries a move just before it starts, when the earlier ones have been made."""
        if move.server.id not in self._kinds:
            return
        try:
            reason = self._refusal(move, [])
        except CloudError:
            # The scheduler judges the real migration in any case.
            return
        if reason:
            raise MoveRejected(f"a dry run was refused: {reason}")

    def restrict(self, cloud: Cloud) -> None:
        """Writes what was learnt on a copy of the cloud, for the next plan.

        A host that takes some servers of a kind, but not one more, gets that limit as
        the inventory of a made-up resource class. Any of the kind may then fill it.
        """
        for server in cloud.servers:
            if self._refusal_counts[server.id] >= _MOST_REFUSALS:
                server.immovable = f"refused by dry runs on {_MOST_REFUSALS} hosts"
            if (kind := self._kinds.get(server.id, "")) in self._limits:
                server.resources = {**server.resources, kind: 1}
        for node in cloud.hosts if self._limits else ():
            node.resources = dict(node.resources) | {
                kind: limits.get(node.name, len(self._kinds))
                for kind, limits in self._limits.items()
            }
            # Otherwise the node counts as edited, and loses the scheduler's answers.
            node.checksum = None

    def _record(self, move: Move, reason: str, after: Sequence[str]) -> None:
        host, kind = move.destination, self._kinds[move.server.id]
        self._refusal_counts[move.server.id] += 1
        alike = [key for key, its in self._kinds.items() if its == kind]
        if arrived := set(after).intersection(alike):
            present = sum(self._hosts[key] == host for key in alike)
            self._limits[kind][host] = present + len(arrived)
        else:
            for key in alike:
                self.refused_hosts[key or ""][host] = f"in a dry run, {reason}"

    def _cached_refusal(self, move: Move, after: list[str]) -> str | None:
        key = (move.server.id, move.destination, *after)
        if key not in self._verdicts:
            self._verdicts[key] = self._refusal(move, after)
        return self._verdicts[key]

    def _refusal(self, move: Move, after: list[str]) -> str | None:
        body = {"host": move.destination, "after": after}
        reply = self._api.call("POST", f"/v1/servers/{move.server.id}/dry-runs", body)
        return None if reply["fits"] else str(reply["reason"])


def _may_lift(earlier: Move, later: Move, reason: str) -> bool:
    """Whether the earlier move may remove the reason why the later one is refused."""
    if earlier.source == later.destination:
        return True
    if reason == faults.NO_ROOM:
        # Nova's filters give this reason too, and SameHostFilter waits for an arrival.
        return earlier.server.id in later.server.hints.get("same_host", ())
    return earlier.is_tied_to(later)
