"""A server group as it stands now. This is the one source of a group's rules."""

import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from nova_holistic.decision import locations
from nova_holistic.decision.locations import Locations, ServerState
from nova_holistic.decision.partitions import GroupPartitions
from nova_holistic.decision.ports import CloudState
from nova_holistic.decision.request import SchedulingRequest
from nova_holistic.model import rules
from nova_holistic.model.groups import Group
from nova_holistic.model.hints import Hints
from nova_holistic.model.inheritance import MemberRules, MergedRules, merge_rules
from nova_holistic.model.rules import MAX_DOMAINS, MIN_DOMAINS, Rule, RuleSource
from nova_holistic.model.settings import Settings


class GroupState:
    """One reading of a group: where its members are, and which rules they state."""

    def __init__(
        self,
        state: CloudState,
        settings: Settings,
        group: str,
        requests: Iterable[SchedulingRequest] = (),
        besides: Iterable[str] = (),
    ) -> None:
        """``besides`` are members to leave out, such as those about to be refused."""
        self._state, self._settings = state, settings
        self._id, self._record = group, state.group(group)
        #: Those of the requests that are for this group.
        self.requests = [each for each in requests if each.group == group]
        requested = {server for each in self.requests for server in each.servers}
        located = state.locate(set(self._record.members).difference(requested, besides))
        #: The members that no request is for.
        self.others = {
            uuid: server
            for uuid, server in located.items()
            if server.state is not ServerState.GONE
        }
        firsts = {each.servers[0] for each in self.requests}
        self.specs = state.member_specs(
            firsts.intersection(self._record.members) | self.others.keys()
        )
        #: The rules that each of the others states, oldest first.
        self._stated = []
        for uuid in sorted(self.others.keys() & self.specs.keys(), key=self.serial):
            hints = self.specs[uuid].hints
            is_settled = not self._is_waiting(uuid)
            # A waiting member with an invalid hint is about to be refused.
            if is_settled or not hints.errors:
                self._stated.append(_statement(uuid, hints, is_settled))

    def serial(self, server: str) -> float:
        """Lower for an older server."""
        return self.specs[server].serial if server in self.specs else math.inf

    def merge(self, requests: Sequence[SchedulingRequest]) -> MergedRules:
        """The group's rules if only those of its requests that are listed join it."""
        joining = [each for each in self.requests if each in requests]
        if len(joining) == len(self.requests):
            return self.merged
        return self._merge(joining)

    @cached_property
    def merged(self) -> MergedRules:
        """The group's rules if all its requests join it."""
        return self._merge(self.requests)

    def _merge(self, requests: Sequence[SchedulingRequest]) -> MergedRules:
        record = self._record
        stated = [(self.serial(str(each.member)), each) for each in self._stated]
        stated += (
            (self.serial(r.servers[0]), _statement(r, r.hints, not r.is_boot))
            for r in requests
        )
        stated.sort(key=lambda pair: pair[0])
        return merge_rules(
            [MemberRules(None, record.rules, True), *(each for _, each in stated)],
            self._settings.default_rules.get(record.policy, ()),
            record.policy,
            record.max_per_host,
        )

    def group(self, *, allow_for_undo: bool = False) -> Group:
        """The group as the solver sees it, without the servers of the requests."""
        state, record = self._state, self._record
        group = Group(record.policy, self.merged.rules, (), record.max_per_host)
        others = self.with_alternates if group.has_hard_rules else self.others
        dealt = self.partitions()
        if dealt:
            others = {
                uuid: dataclasses.replace(server, partition=dealt.get(uuid))
                for uuid, server in others.items()
            }
        members = locations.as_members(
            others.values(), state.host, allow_for_undo=allow_for_undo
        )
        # A rule such as ``spread`` need not hold for the few that boot first.
        for pattern in (each.pattern for each in self.requests if each.pattern):
            members += tuple(pattern.expected_members(state, self.others))
        unrecorded = self.partitioning.unrecorded() if self.partitioning else {}
        return dataclasses.replace(
            group, members=members, partitions=dealt, unrecorded=unrecorded
        )

    @cached_property
    def partitioning(self) -> GroupPartitions | None:
        """None if the group has no ``partition`` rule."""
        if not rules.partition_levels(self.merged.rules):
            return None
        return GroupPartitions(self._state, self._id, self)

    def partitions(self, turn: int = 0) -> Mapping[str, str]:
        """The partition of every member, by server. Empty if the group has none."""
        return self.partitioning.by_server(turn) if self.partitioning else {}

    def _is_waiting(self, server: str) -> bool:
        return self.others[server].state is ServerState.WAITING

    @property
    def is_complete(self) -> bool:
        """Whether the place of every member could be read."""
        return all(s.state is not ServerState.UNKNOWN for s in self.others.values())

    @cached_property
    def with_alternates(self) -> Locations:
        """``others``, with the hosts that Nova may still send each one to."""
        # Nova gives no other host to a boot that an admin has forced onto one.
        free = {
            uuid: server
            for uuid, server in self.others.items()
            if not (server.is_building and uuid in self.specs)
            or not self.specs[uuid].is_forced
        }
        return {**self.others, **self._state.with_alternates(free)}

    def unpredictable(self, group: Group) -> set[str]:
        """The members whose builds must end before the rules can be checked."""
        levels = [
            limit.level
            for limit in group.limits
            if limit.rule
            and limit.key in (MIN_DOMAINS, MAX_DOMAINS)
            and limit.occupancy.has_many_outcomes
            and (
                limit.key == MAX_DOMAINS
                or min(map(len, limit.occupancy.outcomes)) < limit.number
            )
        ]
        return self.may_leave_domain(levels) if group.has_hard_rules else set()

    def may_leave_domain(self, levels: Iterable[str]) -> set[str]:
        members = self.with_alternates
        return locations.may_leave_domain(members, set(levels), self._state.host)

    def waiting(self) -> list[str]:
        """The members that will be scheduled under the same rules, oldest first."""
        return [
            uuid
            for each in self._stated
            if not (each.settled or each.member in self.merged.rejected)
            and not self.specs[uuid := str(each.member)].is_forced
        ]

    def author(self, rule: Rule, project: str) -> str | None:
        """The oldest member that states the rule, unless it is another project's."""
        oldest = next((str(s.member) for s in self._stated if rule in s.rules), None)
        return oldest if oldest and self.others[oldest].project == project else None


def _statement(member: object, hints: Hints, is_settled: bool) -> MemberRules:
    source = None
    if hints.partition:
        is_own = rules.hint_name(rules.PARTITION) in hints.needing_a_group
        source = RuleSource.HINT if is_own else RuleSource.FLAVOR
    return MemberRules(member, hints.rules, is_settled, source)


def read_groups(
    state: CloudState,
    settings: Settings,
    requests: Sequence[SchedulingRequest],
    besides: Sequence[str] = (),
) -> dict[str, GroupState]:
    """By id, every group that one of the requests is for."""
    return {
        group: GroupState(state, settings, group, requests, besides)
        for group in dict.fromkeys(each.group for each in requests)
        if group
    }
