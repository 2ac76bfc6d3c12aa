"""A group's rules, where each came from, and whether it holds."""

import dataclasses
from collections.abc import Iterable, Iterator
from http import HTTPStatus
from typing import Any

from nova import exception, objects

from nova_holistic.constraints.compliance import violations
from nova_holistic.decision.groups import GroupState
from nova_holistic.decision.locations import Locations, may_leave_domain
from nova_holistic.decision.ports import CloudState
from nova_holistic.model import stored_rules
from nova_holistic.model.groups import Member
from nova_holistic.model.hosts import HOST, Host
from nova_holistic.model.rules import MIN_DOMAINS, NUMERIC_KEYS, Mode, Rule, bounds
from nova_holistic.model.scheduler_mode import SchedulerMode
from nova_holistic.scheduler import fleet
from nova_holistic.scheduler.rpc.verdicts import (
    UNLABELLED,
    UNREADABLE,
    UNSETTLED,
    RuleVerdict,
)
from nova_holistic.scheduler.state.nova_state import NovaState
from nova_holistic.scheduler.worker import Worker
from nova_holistic.store import group_rules
from nova_holistic.store.database import ERRORS
from nova_holistic.wire import RequestError

NO_SUCH_GROUP = "There is no such group."


def read(context: Any, uuid: str, status: int = HTTPStatus.NOT_FOUND) -> Any:
    """Nova finds only the context's own project's, unless that is an admin's."""
    try:
        return objects.InstanceGroup.get_by_uuid(context, uuid)
    except exception.InstanceGroupNotFound:
        raise RequestError(status, NO_SUCH_GROUP) from None


def report(worker: Worker, context: Any, uuid: str) -> dict[str, Any]:
    """The rules in force, and the stored keys that are not."""
    project = read(context.elevated(), uuid).project_id
    state, levels = NovaState(worker, context), worker.settings.levels
    rules = list(judge(state, GroupState(state, worker.settings, uuid), project))
    invalid = []
    for key, value in sorted(group_rules.of_group(worker.store, uuid).items()):
        parsed = stored_rules.parse({key: value}, levels)
        invalid += [{"key": key, "reason": error} for error in parsed.errors]
        # Merging drops ``none``, but the owner must see it to know what to unset.
        rules += [_stated(each) for each in parsed.rules if each.value is Mode.NONE]
    return {
        "rules": [each.as_answer() for each in rules],
        "invalid": invalid,
        "enforced": _is_enforced(worker.configuration.mode),
    }


def _is_enforced(own_mode: SchedulerMode) -> bool:
    """Any scheduler may get the group's next boot."""
    try:
        return own_mode is SchedulerMode.ACTIVE and not fleet.shadow_hosts(own_mode)
    except ERRORS:
        # The list of schedulers is in a cell, and the change has been stored already.
        return True


def judge(
    state: CloudState, members: GroupState, project: str
) -> Iterator[RuleVerdict]:
    """The group's Nova policy, and then its rules. ``project`` is the reader's."""
    group = members.group()
    places = in_one_place(group.members)
    violated = violations(dataclasses.replace(group, members=places))
    broken = {violation.rule: violation for violation in violated}

    def judged(stated: RuleVerdict, rule: Rule | None) -> RuleVerdict:
        if not stated.hard:
            return stated
        if not members.is_complete:
            return dataclasses.replace(stated, note=UNREADABLE)
        if found := broken.get(rule):
            is_secret = bool(rule and _has_secret_number(rule, group.rules))
            stated = dataclasses.replace(stated, has_secret_number=is_secret)
            return stated.broken(found.detail, found.moves)
        if is_unsettled(state, members.with_alternates, stated.level):
            return dataclasses.replace(stated, note=UNSETTLED)
        separates = rule and rule.as_wish is Mode.SOFT_ANTI_AFFINITY
        if separates and may_share_domain((m.host for m in places), stated.level):
            return dataclasses.replace(stated, note=UNLABELLED)
        return stated.kept()

    policy = group.policy.value
    if group.max_per_host > 1:
        policy += f", max_server_per_host={group.max_per_host}"
    is_hard = group.policy in (Mode.AFFINITY, Mode.ANTI_AFFINITY)
    yield judged(
        RuleVerdict(rule=policy, level=HOST, source="policy", hard=is_hard), None
    )
    for rule in group.rules:
        yield judged(_stated(rule, members.author(rule, project)), rule)


def _stated(rule: Rule, author: str | None = None) -> RuleVerdict:
    return RuleVerdict(
        rule=rule.in_full,
        for_tenant=str(rule),
        level=rule.level,
        source=rule.source.name.lower(),
        server=author,
        hard=bool(bounds([rule])),
    )


def _has_secret_number(rule: Rule, rules: Iterable[Rule]) -> bool:
    """``spread`` takes its number from the ``min_domains`` of its level."""
    key = MIN_DOMAINS if rule.value is Mode.SPREAD else rule.key
    return key in NUMERIC_KEYS and any(
        each.is_secret for each in rules if (each.level, each.key) == (rule.level, key)
    )


def may_share_domain(hosts: Iterable[Host], level: str) -> bool:
    """An unlabelled host counts as a domain of its own, but may be in any other's."""
    distinct = set(hosts)
    return len(distinct) > 1 and not all(each.is_labelled(level) for each in distinct)


def in_one_place(members: Iterable[Member]) -> tuple[Member, ...]:
    """A member that is moving or building would otherwise count more than once."""
    return tuple(
        Member(each.destination or each.host, partition=each.partition)
        for each in members
    )


def is_unsettled(state: CloudState, servers: Locations, level: str) -> bool:
    """Whether one of these servers may yet end in another domain than it counts in."""
    return bool(may_leave_domain(servers, [level], state.host)) or any(
        state.host(each.host).domain(level)
        != state.host(each.destination).domain(level)
        for each in servers.values()
        if each.host and each.destination
    )
