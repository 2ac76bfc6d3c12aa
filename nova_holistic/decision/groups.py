"""A server group as it stands now: its members' places, and its rules."""

import dataclasses
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, Self

from nova import exception, objects

from nova_holistic.model.groups import Group, Member
from nova_holistic.model.hints import of_server
from nova_holistic.model.inheritance import MemberRules, MergedRules, merge_rules
from nova_holistic.model.rules import MAX_DOMAINS, MIN_DOMAINS, Mode, Rule, bounds
from nova_holistic.scheduler.compat import nova_internals
from nova_holistic.scheduler.request import NovaRequest
from nova_holistic.scheduler.state import reschedules
from nova_holistic.scheduler.state.locator import ServerLocation, ServerState
from nova_holistic.scheduler.state.topology import AggregateTopology
from nova_holistic.scheduler.worker import Worker


def as_members(
    servers: Iterable[ServerLocation],
    topology: AggregateTopology,
    *,
    allow_for_undo: bool = False,
) -> tuple[Member, ...]:
    """``doubting`` allows for claims being undone.

    That is for verifying, where doubt costs a retry; in solving it costs a refusal.
    """
    members = []
    for server in servers:
        is_doubted = allow_for_undo and server.is_tentative
        other = server.destination or (is_doubted and server.evacuated_from)
        # Between a failed build and its next claim, it has alternates and no host.
        if names := list(filter(None, (server.host, *(server.alternates or ())))):
            host, *alternates = map(topology.host, names)
            members.append(
                Member(
                    host,
                    topology.host(other) if other else None,
                    may_vanish=is_doubted and not other,
                    alternates=tuple(alternates),
                )
            )
    return tuple(members)


class GroupState:
    """Everything is read on construction."""

    def __init__(
        self,
        worker: Worker,
        context: Any,
        group: Any,
        tickets: Sequence[NovaRequest] = (),
        besides: Iterable[str] = (),
    ) -> None:
        """``besides`` are members to pass over, such as those about to be refused."""
        self._configuration = worker.configuration
        self._store = worker.store
        self._is_dry_run = all(ticket.is_dry_run for ticket in tickets)
        self._policy = Mode(group.policy)
        self._max_per_host = int((group.rules or {}).get("max_server_per_host", 1))

        self._pattern = tickets[0].pattern if tickets else None
        in_hand = {server for ticket in tickets for server in ticket.servers}
        others = set(group.members or ()).difference(in_hand, besides)
        self._locator = worker.locator(context)
        located = self._locator.locate(others)
        self.others = {
            uuid: server
            for uuid, server in located.items()
            if server.state is not ServerState.GONE
            # The conductor has yet to record that these boots failed.
            and not (
                server.state is ServerState.WAITING and uuid in worker.just_refused
            )
        }
        firsts = {ticket.servers[0] for ticket in tickets}
        self.stored = nova_internals.stored_specs(context, firsts | self.others.keys())
        self._statements = list(self._others_statements())

    @classmethod
    def around(
        cls, worker: Worker, tickets: Sequence[NovaRequest], besides: Iterable[str] = ()
    ) -> Self:
        """Of the group that all these tickets are in."""
        context = tickets[0].context.elevated()
        return cls(worker, context, _read_group(context, tickets[0]), tickets, besides)

    @property
    def is_complete(self) -> bool:
        return all(s.state is not ServerState.UNKNOWN for s in self.others.values())

    def agreement(self, tickets: Iterable[NovaRequest]) -> MergedRules:
        """The group's rules if these tickets, and no others in hand, are to join."""
        ours = [
            (self.serial(t.servers[0]), MemberRules(t, t.hints.rules, not t.is_boot))
            for t in tickets
        ]
        by_age = sorted([*self._statements, *ours], key=lambda pair: pair[0])
        return merge_rules(
            [statement for _, statement in by_age],
            self._configuration.settings.default_rules.get(self._policy, ()),
            self._policy,
            self._max_per_host,
        )

    def group(
        self,
        agreement: MergedRules,
        topology: AggregateTopology,
        *,
        allow_for_undo: bool = False,
    ) -> Group:
        group = Group(self._policy, agreement.rules, (), self._max_per_host)
        others = self.with_alternates if group.has_hard_rules else self.others
        members = as_members(others.values(), topology, allow_for_undo=allow_for_undo)
        if self._pattern:
            members += tuple(
                self._pattern.expected(self.others, self._locator, topology)
            )
        return dataclasses.replace(group, members=members)

    @cached_property
    def with_alternates(self) -> dict[str, ServerLocation]:
        """``others``, with the hosts that Nova may still send each one to."""
        if self._is_dry_run:
            return self.others
        # Nova gives no other host to a boot that an admin has forced onto one.
        free = {
            uuid: server
            for uuid, server in self.others.items()
            if not (server.is_building and uuid in self.stored)
            or not self.stored[uuid].is_forced
        }
        return self.others | reschedules.with_alternates(self._store, free)

    def unpredictable(self, group: Group, topology: AggregateTopology) -> set[str]:
        """The members whose builds must end before the rules can be checked."""
        if not group.has_hard_rules:
            return set()
        levels = [
            bound.level
            for bound in bounds(group.rules)
            if bound.key in (MIN_DOMAINS, MAX_DOMAINS)
            and (members := group.counted_by(bound)).has_many_outcomes
            and (
                bound.key == MAX_DOMAINS
                or min(map(len, members.outcomes)) < bound.number
            )
        ]
        return reschedules.may_leave_domain(self.with_alternates, levels, topology)

    def waiting(self, agreement: MergedRules) -> list[str]:
        """Members that will be scheduled under the same rules, oldest first."""
        return [
            statement.member
            for _, statement in sorted(self._statements, key=lambda pair: pair[0])
            if isinstance(statement.member, str)
            and not statement.settled
            and statement.member not in agreement.rejected
            and not self.stored[statement.member].is_forced
        ]

    def author(self, rule: Rule, project: str) -> str | None:
        """The oldest member that states the rule, unless it is another project's."""
        stating = ((age, s.member) for age, s in self._statements if rule in s.rules)
        oldest = next((str(member) for _, member in sorted(stating)), None)
        return oldest if oldest and self.others[oldest].project == project else None

    def serial(self, server: str) -> float:
        return self.stored[server].serial if server in self.stored else float("inf")

    def _others_statements(self) -> Iterable[tuple[float, MemberRules]]:
        settings = self._configuration.settings
        for uuid in self.others.keys() & self.stored.keys():
            stored = self.stored[uuid]
            hints = of_server(stored.hints, stored.extra_specs, settings.levels)
            settled = self.others[uuid].state is not ServerState.WAITING
            # A waiting member with an invalid hint is about to be refused.
            if settled or not hints.errors:
                yield stored.serial, MemberRules(uuid, hints.rules, settled)


def _read_group(context: Any, ticket: NovaRequest) -> Any:
    try:
        return objects.InstanceGroup.get_by_uuid(context, ticket.group)
    except exception.InstanceGroupNotFound:
        # Deleted a moment ago. The request's own copy is the last word on it.
        return ticket.spec.instance_group
