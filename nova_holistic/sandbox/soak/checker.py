"""Checks a round against what Nova and Placement reported before and after it."""

import dataclasses
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from nova_holistic.sandbox.soak import facts
from nova_holistic.sandbox.soak.facts import (
    Claim,
    GroupRequest,
    ObservedHost,
    OperationResult,
    Resources,
    SoakRound,
)
from nova_holistic.sandbox.soak.rules import GroupLimits, Places, hard_rules

POLICY_BROKEN = "nova_policies_broken"
RULE_BROKEN = "topology_rules_broken"
OVERBOOKED = "hosts_overbooked"
LOST = "allocations_lost"
LEAKED = "allocations_leaked"

KINDS = (POLICY_BROKEN, RULE_BROKEN, OVERBOOKED, LOST, LEAKED)

# How Nova records a call that the scheduler never answered.
UNANSWERED = "MessagingTimeout"


@dataclasses.dataclass(frozen=True)
class SoakFinding:
    kind: str
    detail: str


@dataclasses.dataclass(frozen=True)
class Checker:
    hosts: Mapping[str, ObservedHost]
    groups: Mapping[str, GroupRequest]

    def findings(self, round: SoakRound) -> list[SoakFinding]:
        """Find every fault except leaks, which take time to judge. See ``strays``."""
        broken = [*self._broken_rules(round), *self._broken_relations(round)]
        return [*broken, *self.accounts(round)]

    def accounts(self, round: SoakRound) -> list[SoakFinding]:
        """Find overbooked hosts and lost allocations after the round."""
        return [*self._overbooked(round), *_lost(round)]

    def failed_with_room(self, round: SoakRound) -> list[OperationResult]:
        """Return the failures that had a valid host, in any order of the events.

        Each takes the room that it is found to have had, so that five failures do
        not all count against one free place.
        """
        used = _peak_usage(round)
        granted: dict[str | None, list[tuple[str, str]]] = defaultdict(list)
        found = []
        left = dict(_left_behind(round))
        # Those that left a claim go first, since that room is known to be taken.
        for outcome in sorted(round.outcomes, key=lambda o: o.server not in left):
            if outcome.failure is None or self._may_lack_alternates(outcome):
                continue
            if outcome.kind != facts.DELETE:
                room = self._room(round, outcome, used, granted)
                host = left.get(outcome.server) or next(room, None)
                if host is None:
                    continue
                used[host].update(outcome.size)
                granted[outcome.group].append((outcome.server, host))
            found.append(outcome)
        return found

    def _may_lack_alternates(self, outcome: OperationResult) -> bool:
        """Under a hard rule, a host with room need not have been a safe alternate."""
        has_rules = outcome.group and hard_rules(self.groups[outcome.group])
        return bool(outcome.tried and (has_rules or outcome.relation))

    def _broken_rules(self, round: SoakRound) -> Iterator[SoakFinding]:
        for name, group in self.groups.items():
            before, after = round.before.places(name), round.after.places(name)
            failed_claims = [
                pair for pair in _failed_claims(round) if _group(round, pair[0]) == name
            ]
            # A running member whose move failed never left its host, so its stray
            # claim cannot excuse too many members in a domain, or too many domains.
            evacuated = [
                pair for pair in failed_claims if after.get(pair[0]) in round.down
            ]
            for rule in hard_rules(group):
                views = _with_any(
                    after, failed_claims if rule.min_domains > 1 else evacuated
                )
                if all(
                    rule.is_broken(self.hosts, before, v, round.down) for v in views
                ):
                    was, now = (sorted(each.values()) for each in (before, after))
                    detail = f"went from {was} to {now}"
                elif visits := self._stays_past_limit(round, name, rule):
                    detail = f"had too many members while these lasted: {visits}"
                else:
                    continue
                yield SoakFinding(
                    POLICY_BROKEN if rule.is_nova_policy else RULE_BROKEN,
                    f"group {name} ({rule.name}) {detail}",
                )

    def _stays_past_limit(
        self, round: SoakRound, group: str, rule: GroupLimits
    ) -> list[Claim]:
        """Return short stays in a domain that untouched members already filled."""
        before = round.before.places(group)
        touched = {o.server for o in round.outcomes} | dict(
            _failed_claims(round)
        ).keys()
        still = {m: host for m, host in before.items() if m not in touched}
        limit = GroupLimits(rule.name, rule.level, max_servers=rule.max_servers)
        return [
            (server, host)
            for server, host in _short_stays(round)
            if _group(round, server) == group
            and limit.is_broken(self.hosts, before, {**still, server: host})
        ]

    def _broken_relations(self, round: SoakRound) -> Iterator[SoakFinding]:
        for outcome in round.outcomes:
            relation = outcome.relation
            host = outcome.visited or _host(round.after, outcome.server)
            if not (relation and host) or outcome.failure:
                continue
            source = _host(round.before, outcome.server)
            if source and self._are_together(relation.level, source, host):
                continue
            # A host on which the target failed to build is not among these.
            targets = _stays(round, relation.target)
            is_skipped = source and not round.down.isdisjoint(targets)
            if (
                targets
                and not is_skipped
                and not any(self._keeps(relation, host, target) for target in targets)
            ):
                yield SoakFinding(
                    RULE_BROKEN,
                    f"server {outcome.server} ({relation.hint}={relation.target}) "
                    f"went to {host}, and its target was on {sorted(targets)}",
                )

    def _keeps(self, relation: facts.RelationHint, host: str, target: str) -> bool:
        return self._are_together(relation.level, host, target) == relation.is_same

    def _are_together(self, level: str, one: str, other: str) -> bool:
        return self.hosts[one].domains[level] == self.hosts[other].domains[level]

    def _overbooked(self, round: SoakRound) -> Iterator[SoakFinding]:
        claimed: dict[str, Counter[str]] = defaultdict(Counter)
        running: dict[str | None, Counter[str]] = defaultdict(Counter)
        for (_, name), resources in round.after.allocations.items():
            claimed[name].update(resources)
        for server in round.after.servers.values():
            running[server.host].update(server.size)
        entered = {
            host
            for (consumer, host), held in round.after.allocations.items()
            if Counter(held) - Counter(round.before.allocations.get((consumer, host)))
        } | {
            server.host
            for name, server in round.after.servers.items()
            if server.host != _host(round.before, name)
        }
        for name, host in self.hosts.items():
            excess = (claimed[name] | running[name]) - Counter(host.capacity)
            # A host that stays overbooked is reported only when it takes more.
            if excess and name in entered:
                yield SoakFinding(OVERBOOKED, f"{name} is over by {dict(excess)}")

    def _room(
        self,
        round: SoakRound,
        outcome: OperationResult,
        used: Mapping[str, Counter[str]],
        granted: Mapping[str | None, list[tuple[str, str]]],
    ) -> Iterator[str]:
        rules, views = [], []
        if outcome.group:
            rules = hard_rules(self.groups[outcome.group])
            views = _possible_states(round, outcome, granted.get(outcome.group, []))
        source = _host(round.before, outcome.server)
        for name, host in self.hosts.items():
            if name in round.down or name in (source, outcome.tried):
                continue
            if not self._is_open_to(round, outcome, name):
                continue
            fits = used[name] + Counter(outcome.size) <= Counter(host.capacity)
            if fits and not any(
                rule.is_broken(self.hosts, view, {**view, outcome.server: name})
                for rule in rules
                for view in views
            ):
                yield name

    def _is_open_to(
        self, round: SoakRound, outcome: OperationResult, host: str
    ) -> bool:
        """Whether the hypervisor and the server's own rule allowed it throughout."""
        source = _host(round.before, outcome.server)
        if source and outcome.kind == facts.LIVE:
            version = self.hosts[host].hypervisor_version
            if version < self.hosts[source].hypervisor_version:
                return False
        if (relation := outcome.relation) is None:
            return True
        if not (source or _host(round.after, relation.target)):
            return False
        targets = _stays(round, relation.target)
        if _host(round.before, relation.target):
            # The scheduler cannot know how its move will end.
            passing = (*_short_stays(round), *_failed_claims(round))
            targets |= {where for who, where in passing if who == relation.target}
        return all(self._keeps(relation, host, target) for target in targets)


def _with_any(places: Places, claims: list[Claim]) -> list[Places]:
    """Return the places once for each subset of the claims, counted as members."""
    return [
        {**places, **dict(chosen)}
        for count in range(len(claims) + 1)
        for chosen in itertools.combinations(claims, count)
    ]


def _possible_states(
    round: SoakRound, outcome: OperationResult, granted: list[tuple[str, str]]
) -> list[Places]:
    """Return every state that the group may have had when ``outcome`` was decided."""
    group = str(outcome.group)
    ends: dict[str, set[str | None]] = defaultdict(set)
    for snapshot in (round.before, round.after):
        for member, host in snapshot.places(group).items():
            ends[member].add(host)
    for member, host in (*granted, *_failed_claims(round), *_short_stays(round)):
        if member != outcome.server and _group(round, member) == group:
            ends[member].add(host)
            if (member, host) in _failed_claims(round):
                ends[member].add(_host(round.after, member))
    return [
        {member: host for member, host in zip(ends, choice, strict=True) if host}
        for choice in itertools.product(*ends.values())
    ]


def _peak_usage(round: SoakRound) -> dict[str, Counter[str]]:
    """Add up everything that was on each host at any time during the round."""
    outcomes = {outcome.server: outcome for outcome in round.outcomes}
    held = {
        **round.before.allocations,
        **round.leaks,
        **round.after.allocations,
        **{
            (server, host): outcomes[server].size
            for server, host in _short_stays(round)
        },
    }
    used: dict[str, Counter[str]] = defaultdict(Counter)
    for (consumer, host), resources in held.items():
        outcome = outcomes.get(consumer)
        is_source = host == _host(round.before, consumer)
        if outcome and is_source and _is_resized_on(round, outcome, host):
            # A resize in place needs room for both flavors.
            used[host].update(round.before.servers[consumer].size)
            used[host].update(outcome.size)
        # A failure's own stray claim would hide that it had room.
        elif not (outcome and outcome.failure) or is_source or host == outcome.tried:
            used[host].update(resources)
    return used


def _is_resized_on(round: SoakRound, outcome: OperationResult, host: str) -> bool:
    end = None if outcome.failure else _host(round.after, outcome.server)
    return outcome.kind == facts.RESIZE and host in (
        outcome.tried,
        outcome.visited or end,
    )


def _lost(round: SoakRound) -> Iterator[SoakFinding]:
    known = _without_any_claim(round.before)
    for name, host in _without_any_claim(round.after):
        if (name, host) not in known:
            yield SoakFinding(LOST, f"server {name} lacks its claim on {host}")


def lacking(snapshot: facts.Observation) -> list[str]:
    """Return the servers that do not hold their own claim on their host."""
    return [name for name in snapshot.servers if _lacks(snapshot, name)]


def _without_any_claim(snapshot: facts.Observation) -> list[tuple[str, str | None]]:
    """Return the servers whose room nothing claims, each with its host.

    A migration that Nova could not roll back still claims its server's room. That is
    a stray claim, so it is reported unless it goes back to the server in time.
    """
    others: list[tuple[str | None, Resources]] = [
        (host, resources)
        for (consumer, host), resources in snapshot.allocations.items()
        if consumer not in snapshot.servers
    ]
    found = []
    for name in lacking(snapshot):
        server = snapshot.servers[name]
        if (server.host, server.size) in others:
            others.remove((server.host, server.size))
        else:
            found.append((name, server.host))
    return found


def _lacks(snapshot: facts.Observation, name: str) -> bool:
    if host := _host(snapshot, name):
        held = snapshot.allocations.get((name, host), {})
        return not Counter(held) >= Counter(snapshot.servers[name].size)
    return False


def strays(round: SoakRound) -> dict[Claim, Resources]:
    """Return allocations that no server on that host explains, except known leaks."""
    found = {}
    for claim, held in round.after.allocations.items():
        consumer, host = claim
        if _host(round.after, consumer) == host:
            is_stray = bool(Counter(held) - Counter(round.after.servers[consumer].size))
        else:
            # An evacuation's source stays claimed until that host is back.
            is_stray = not (host in round.down and claim in round.before.allocations)
        if is_stray and claim not in round.leaks:
            found[claim] = held
    return found


def unanswered(
    round: SoakRound, seen: Mapping[Claim, Resources]
) -> dict[Claim, Resources]:
    """Return the claims in ``seen`` whose scheduler call timed out."""
    servers = {o.server for o in round.outcomes if UNANSWERED in (o.failure or "")}
    return {
        claim: held
        for claim, held in seen.items()
        if claim[0] in servers and claim not in round.before.allocations
    }


def _left_behind(round: SoakRound) -> list[Claim]:
    """The claims that failed operations left behind, in this round or earlier."""
    failed = {outcome.server for outcome in round.outcomes if outcome.failure}
    return [*round.leaks, *(claim for claim in strays(round) if claim[0] in failed)]


def _failed_claims(round: SoakRound) -> list[Claim]:
    """Return the claims that other decisions counted as members, but that failed.

    Losing one can leave a group in too few domains, as a delete can. The first host of
    a rescheduled server is not included, because its alternates had to be safe.
    """
    lost_builds = [
        (outcome.server, outcome.tried)
        for outcome in round.outcomes
        if outcome.kind == facts.BOOT and outcome.failure and outcome.tried
    ]
    return [*_left_behind(round), *lost_builds]


def _short_stays(round: SoakRound) -> list[Claim]:
    return [
        (outcome.server, host)
        for outcome in round.outcomes
        for host in (outcome.tried, outcome.visited)
        if host
    ]


def _stays(round: SoakRound, server: str) -> set[str]:
    """Return the hosts that a server ran on, or nothing if it ends without a host."""
    if not (end := _host(round.after, server)):
        return set()
    visited = (o.visited for o in round.outcomes if o.server == server)
    return {host for host in (_host(round.before, server), *visited, end) if host}


def _group(round: SoakRound, server: str) -> str | None:
    groups = (
        *(o.group for o in round.outcomes if o.server == server),
        *(name for name, members in round.before.members.items() if server in members),
    )
    return next(iter(groups), None)


def _host(snapshot: facts.Observation, name: str) -> str | None:
    return server.host if (server := snapshot.servers.get(name)) else None
