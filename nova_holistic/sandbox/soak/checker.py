"""Checks a round against what Nova and Placement reported before and after it."""

import copy
import dataclasses
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from nova_holistic.sandbox.soak import facts, partitions
from nova_holistic.sandbox.soak.facts import (
    Claim,
    GroupRequest,
    ObservedHost,
    OperationResult,
    Resources,
    SoakRound,
)
from nova_holistic.sandbox.soak.rules import HardRule, Partitioned, Places, dealt_names
from nova_holistic.sandbox.soak.stored import RulesInRound

POLICY_BROKEN = "nova_policies_broken"
RULE_BROKEN = "topology_rules_broken"
PARTITION_CHANGED = "partitions_changed"
OVERBOOKED = "hosts_overbooked"
LOST = "allocations_lost"
LEAKED = "allocations_leaked"

KINDS = (POLICY_BROKEN, RULE_BROKEN, PARTITION_CHANGED, OVERBOOKED, LOST, LEAKED)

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
        for rules in (self._rules(round, group) for group in self.groups):
            broken += self._broken_while_changing(rules)
            for detail in partitions.faults(rules):
                broken.append(SoakFinding(PARTITION_CHANGED, detail))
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
        granted: list[Claim] = []
        left = dict(_left_behind(round))
        failures = [
            outcome
            for outcome in round.outcomes
            if outcome.failure and not self._may_lack_alternates(round, outcome)
        ]
        requests: dict[object, list[OperationResult]] = defaultdict(list)
        # Those that left a claim go first, since that room is known to be taken.
        for nth, outcome in enumerate(
            sorted(failures, key=lambda o: o.server not in left)
        ):
            requests[outcome.siblings or nth].append(outcome)
        found = []
        for request in requests.values():
            more, claims = copy.deepcopy(used), list(granted)
            for outcome in request:
                if outcome.kind in (facts.DELETE, *facts.RULE_CHANGES):
                    continue
                if outcome.server in left:
                    hosts = {left[outcome.server]}
                elif not (hosts := self._hosts_for(round, outcome, more, claims)):
                    break
                for host in hosts:
                    more[host].update(outcome.size)
                    claims.append((outcome.server, host))
            else:
                used, granted = more, claims
                found += request
        return found

    def _rules(self, round: SoakRound, group: str) -> RulesInRound:
        return RulesInRound(round, group, self.groups[group])

    def _may_lack_alternates(self, round: SoakRound, outcome: OperationResult) -> bool:
        """Under a hard rule, a host with room need not have been a safe alternate."""
        has_rules = outcome.group and self._rules(round, outcome.group).at_any_time({})
        return bool(outcome.tried and (has_rules or outcome.relations))

    def _broken_rules(self, round: SoakRound) -> Iterator[SoakFinding]:
        for name in self.groups:
            before, after = round.before.places(name), round.after.places(name)
            failed_claims = [
                pair for pair in _failed_claims(round) if _group(round, pair[0]) == name
            ]
            # A running member whose move failed never left its host, so its stray
            # claim cannot excuse too many members in a domain, or too many domains.
            evacuated = [
                pair for pair in failed_claims if after.get(pair[0]) in round.down
            ]
            for rule in self._rules(round, name).throughout(partitions.known(round)):
                views = _with_any(
                    after, failed_claims if rule.min_domains > 1 else evacuated
                )
                if all(
                    rule.is_broken(self.hosts, before, v, round.down) for v in views
                ):
                    was, now = (sorted(each.values()) for each in (before, after))
                    detail = f"went from {was} to {now}"
                elif visits := self._stays_past_limit(round, name, rule):
                    detail = f"was broken while these lasted: {visits}"
                else:
                    continue
                yield SoakFinding(
                    POLICY_BROKEN if rule.is_nova_policy else RULE_BROKEN,
                    f"group {name} ({rule.name}) {detail}",
                )

    def _stays_past_limit(
        self, round: SoakRound, group: str, rule: HardRule
    ) -> list[Claim]:
        """Return short stays in a domain that untouched members already filled."""
        before, still = round.before.places(group), _untouched(round, group)
        return [
            (server, host)
            for server, host in _short_stays(round)
            if _group(round, server) == group
            and rule.for_subsets.is_broken(self.hosts, before, {**still, server: host})
        ]

    def _broken_while_changing(self, rules: RulesInRound) -> Iterator[SoakFinding]:
        """Judge stored rules in the round that sets or unsets them."""
        round, group, change = rules.round, rules.name, rules.change
        before, after = round.before.places(group), round.after.places(group)
        outcomes = [o for o in round.outcomes if o.group == group]
        # Until its evacuation fails, a member counts only on its destination.
        has_gone_back = any(o.kind == facts.EVACUATE and o.failure for o in outcomes)
        holding = change.holding if change and not has_gone_back else ()
        for whole in rules.changing(partitions.known(round)):
            rule = whole.for_subsets
            # A move may have left a domain that was mixed in this very round.
            bound = {
                each.server: after[each.server]
                for each in outcomes
                if each.server in after
                and rules.is_under_stored(each)
                and (each.kind == facts.BOOT or not isinstance(rule, Partitioned))
            }
            if rule.is_broken(self.hosts, before, _untouched(round, group) | bound):
                detail = f"was in force, yet members went to {sorted(bound.values())}"
            elif rule.name in holding and rule.is_broken(self.hosts, {}, after):
                detail = f"was said to hold, and ended on {sorted(after.values())}"
            else:
                continue
            yield SoakFinding(RULE_BROKEN, f"group {group} ({rule.name}) {detail}")

    def _broken_relations(self, round: SoakRound) -> Iterator[SoakFinding]:
        for outcome in (each for each in round.outcomes if not each.failure):
            host = outcome.visited or _host(round.after, outcome.server)
            for relation in outcome.relations:
                if host and self._breaks(round, outcome, relation, host):
                    whose = "" if relation is outcome.relation else "named in "
                    targets = sorted(_stays(round, relation.target))
                    yield SoakFinding(
                        RULE_BROKEN,
                        f"server {outcome.server} ({whose}{relation.hint}) went to "
                        f"{host}, and {relation.target} was on {targets}",
                    )

    def _breaks(
        self,
        round: SoakRound,
        outcome: OperationResult,
        relation: facts.RelationHint,
        host: str,
    ) -> bool:
        source = _host(round.before, outcome.server)
        if source and self._are_together(relation.level, source, host):
            return False
        # A host on which the target failed to build is not among these.
        targets = _stays(round, relation.target)
        if not targets or (source and not round.down.isdisjoint(targets)):
            return False
        if not relation.is_same and not outcome.visited:
            # It binds both servers, so it does not matter which of them came last.
            targets = {str(_host(round.after, relation.target))}
        elif not _host(round.before, relation.target) and source:
            # The move may have been reverted before the other server booted.
            return False
        return not any(self._keeps(relation, host, target) for target in targets)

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

    def _hosts_for(
        self,
        round: SoakRound,
        outcome: OperationResult,
        used: Mapping[str, Counter[str]],
        granted: list[Claim],
    ) -> set[str]:
        """Return a host for each partition that it may have been in, or else none."""
        if not outcome.group:
            return set(itertools.islice(self._room(round, outcome, used, [], []), 1))
        rules = self._rules(round, outcome.group)
        views = _possible_states(round, outcome, granted)
        # A member whose partition is not known may be in any other.
        members = {member for view in views for member in view} | {outcome.server}
        known = {member: f"of {member}" for member in members} | partitions.known(round)
        names = [known[outcome.server]]
        if outcome.server not in partitions.known(round):
            names = dealt_names(rules.at_end) or dealt_names(rules.at_start) or names
        hosts = set()
        for name in names:
            binding = rules.at_any_time(known | {outcome.server: name})
            if not (host := next(self._room(round, outcome, used, binding, views), "")):
                return set()
            hosts.add(host)
        return hosts

    def _room(
        self,
        round: SoakRound,
        outcome: OperationResult,
        used: Mapping[str, Counter[str]],
        rules: list[HardRule],
        views: list[Places],
    ) -> Iterator[str]:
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
        """Whether the hypervisor and the server's relations allowed it throughout."""
        source = _host(round.before, outcome.server)
        if source and outcome.kind == facts.LIVE:
            version = self.hosts[host].hypervisor_version
            if version < self.hosts[source].hypervisor_version:
                return False
        for relation in outcome.relations:
            if not (source or _host(round.after, relation.target)):
                return False
            targets = _stays(round, relation.target)
            if source or _host(round.before, relation.target):
                # The scheduler cannot know how its build or its move will end.
                passing = (*_short_stays(round), *_failed_claims(round))
                targets |= {where for who, where in passing if who == relation.target}
            if not all(self._keeps(relation, host, target) for target in targets):
                return False
        return True


def _untouched(round: SoakRound, group: str) -> dict[str, str]:
    """Return the places of the members that stayed where they were throughout."""
    touched = {o.server for o in round.outcomes} | dict(_failed_claims(round)).keys()
    places = round.before.places(group)
    return {member: host for member, host in places.items() if member not in touched}


def _with_any(places: Places, claims: list[Claim]) -> list[Places]:
    """Return the places once for each subset of the claims, counted as members."""
    return [
        {**places, **dict(chosen)}
        for count in range(len(claims) + 1)
        for chosen in itertools.combinations(claims, count)
    ]


def _possible_states(
    round: SoakRound, outcome: OperationResult, granted: list[Claim]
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
