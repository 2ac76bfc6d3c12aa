"""Judge a round by what Nova and Placement said before and after it."""

import dataclasses
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from nova_holistic.sandbox.soak import facts
from nova_holistic.sandbox.soak.facts import Group, Host, Outcome, Round
from nova_holistic.sandbox.soak.rules import Places, hard_rules

POLICY_BROKEN = "nova_policies_broken"
RULE_BROKEN = "topology_rules_broken"
OVERBOOKED = "hosts_overbooked"
LOST = "allocations_lost"
LEAKED = "allocations_leaked"
LEAKED_BY_KILL = "leaked_by_killed_workers"

KINDS = (POLICY_BROKEN, RULE_BROKEN, OVERBOOKED, LOST, LEAKED, LEAKED_BY_KILL)

# How Nova records a call that the scheduler never answered.
UNANSWERED = "MessagingTimeout"


@dataclasses.dataclass(frozen=True)
class Finding:
    kind: str
    detail: str


@dataclasses.dataclass(frozen=True)
class Checker:
    hosts: Mapping[str, Host]
    groups: Mapping[str, Group]

    def findings(self, round: Round) -> list[Finding]:
        return [*self._broken_rules(round), *self.accounts(round)]

    def accounts(self, round: Round) -> list[Finding]:
        """What is wrong with the allocations after the round."""
        return [*self._overbooked(round), *_lost(round), *_leaked(round)]

    def failed_with_room(self, round: Round) -> list[Outcome]:
        """The failures that had a host, whatever the order of the round's events.

        Each takes the room that it is found to have had, so that five failures do
        not all count against one free place.
        """
        used = _peak_usage(round)
        granted: dict[str | None, list[tuple[str, str]]] = defaultdict(list)
        found = []
        for outcome in round.outcomes:
            if outcome.failure is None:
                continue
            if outcome.kind != facts.DELETE:
                room = self._room(round, outcome, used, granted)
                # A claim that it left behind settles the matter.
                host = dict(strays(round)).get(outcome.server) or next(room, None)
                if host is None:
                    continue
                used[host].update(outcome.size)
                granted[outcome.group].append((outcome.server, host))
            found.append(outcome)
        return found

    def _broken_rules(self, round: Round) -> Iterator[Finding]:
        for name, group in self.groups.items():
            before, after = round.before.places(name), round.after.places(name)
            # A dead worker's claim looks like a member to the others.
            ghosts = [pair for pair in _ghosts(round) if _group(round, pair[0]) == name]
            views = [
                {**after, **dict(chosen)}
                for count in range(len(ghosts) + 1)
                for chosen in itertools.combinations(ghosts, count)
            ]
            for rule in hard_rules(group):
                if all(
                    rule.is_broken(self.hosts, before, v, round.down) for v in views
                ):
                    was, now = (sorted(each.values()) for each in (before, after))
                    yield Finding(
                        POLICY_BROKEN if rule.is_nova_policy else RULE_BROKEN,
                        f"group {name} ({rule.name}) went from {was} to {now}",
                    )

    def _overbooked(self, round: Round) -> Iterator[Finding]:
        claimed: dict[str, Counter[str]] = defaultdict(Counter)
        running: dict[str | None, Counter[str]] = defaultdict(Counter)
        for (_, name), resources in round.after.allocations.items():
            claimed[name].update(resources)
        for server in round.after.servers.values():
            running[server.host].update(server.size)
        newcomers = round.after.allocations.keys() - round.before.allocations.keys()
        entered = {host for _, host in newcomers} | {
            server.host
            for name, server in round.after.servers.items()
            if server.host != _host(round.before, name)
        }
        for name, host in self.hosts.items():
            excess = (claimed[name] | running[name]) - Counter(host.capacity)
            # A host that stays overbooked is reported only when it takes more.
            if excess and name in entered:
                yield Finding(OVERBOOKED, f"{name} is over by {dict(excess)}")

    def _room(
        self,
        round: Round,
        outcome: Outcome,
        used: Mapping[str, Counter[str]],
        granted: Mapping[str | None, list[tuple[str, str]]],
    ) -> Iterator[str]:
        rules, views = [], []
        if outcome.group:
            rules = hard_rules(self.groups[outcome.group])
            views = _views(round, outcome, granted.get(outcome.group, []))
        source = _host(round.before, outcome.server)
        for name, host in self.hosts.items():
            if name in round.down or name == source:
                continue
            fits = used[name] + Counter(outcome.size) <= Counter(host.capacity)
            if fits and not any(
                rule.is_broken(self.hosts, view, {**view, outcome.server: name})
                for rule in rules
                for view in views
            ):
                yield name


def _views(
    round: Round, outcome: Outcome, granted: list[tuple[str, str]]
) -> list[Places]:
    """Every way in which the group may have stood when ``outcome`` was decided."""
    group = str(outcome.group)
    ends: dict[str, set[str | None]] = defaultdict(set)
    for snapshot in (round.before, round.after):
        for member, host in snapshot.places(group).items():
            ends[member].add(host)
    for member, host in (*granted, *_ghosts(round), *_visits(round)):
        if member != outcome.server and _group(round, member) == group:
            ends[member].add(host)
            if (member, host) in _ghosts(round):
                ends[member].add(_host(round.after, member))
    return [
        {member: host for member, host in zip(ends, choice, strict=True) if host}
        for choice in itertools.product(*ends.values())
    ]


def _peak_usage(round: Round) -> dict[str, Counter[str]]:
    """As if all that was on a host at some time had been there at once."""
    sizes = {outcome.server: outcome.size for outcome in round.outcomes}
    held = {
        **round.before.allocations,
        **round.after.allocations,
        **{(server, host): sizes[server] for server, host in _visits(round)},
    }
    used: dict[str, Counter[str]] = defaultdict(Counter)
    failed = {outcome.server for outcome in round.outcomes if outcome.failure}
    for (consumer, host), resources in held.items():
        # A failure's own stray claim would hide that it had room.
        if consumer not in failed or host == _host(round.before, consumer):
            used[host].update(resources)
    return used


def _lost(round: Round) -> Iterator[Finding]:
    for name, server in round.after.servers.items():
        if _lacks(round.after, name) and not (
            _lacks(round.before, name) and _host(round.before, name) == server.host
        ):
            yield Finding(LOST, f"server {name} lacks its claim on {server.host}")


def _lacks(snapshot: facts.Snapshot, name: str) -> bool:
    if host := _host(snapshot, name):
        held = snapshot.allocations.get((name, host), {})
        return not Counter(held) >= Counter(snapshot.servers[name].size)
    return False


def _leaked(round: Round) -> Iterator[Finding]:
    ghosts = _ghosts(round)
    for consumer, host in strays(round):
        kind = LEAKED_BY_KILL if (consumer, host) in ghosts else LEAKED
        yield Finding(kind, f"consumer {consumer} holds too much on {host}")


def strays(round: Round) -> list[tuple[str, str]]:
    """The consumer and host of each allocation that exceeds a server there."""
    found = []
    for (consumer, host), held in round.after.allocations.items():
        if _host(round.after, consumer) == host:
            is_stray = bool(Counter(held) - Counter(round.after.servers[consumer].size))
        else:
            # An evacuation's source stays claimed until that host is back.
            is_stray = not (
                host in round.down and _host(round.before, consumer) == host
            )
        if is_stray:
            found.append((consumer, host))
    return found


def _ghosts(round: Round) -> list[tuple[str, str]]:
    """The stray claims of requests that a killed worker left unanswered."""
    unanswered = {o.server for o in round.outcomes if UNANSWERED in (o.failure or "")}
    if not round.killed_worker:
        return []
    return [pair for pair in strays(round) if pair[0] in unanswered]


def _visits(round: Round) -> list[tuple[str, str]]:
    return [(o.server, o.visited) for o in round.outcomes if o.visited]


def _group(round: Round, server: str) -> str | None:
    return next((o.group for o in round.outcomes if o.server == server), None)


def _host(snapshot: facts.Snapshot, name: str) -> str | None:
    return server.host if (server := snapshot.servers.get(name)) else None
