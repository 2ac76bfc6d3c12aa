"""A group's rules, where each came from, and whether it holds."""

import dataclasses
from http import HTTPStatus
from typing import Any

from nova import exception, objects

from nova_holistic.constraints.compliance import violations
from nova_holistic.decision.groups import GroupState
from nova_holistic.model.groups import Member
from nova_holistic.model.hosts import HOST
from nova_holistic.model.rules import Mode, Rule, bounds
from nova_holistic.scheduler.state.nova_state import DryRunState
from nova_holistic.scheduler.worker import Worker
from nova_holistic.wire import RequestError


def read(context: Any, uuid: str, status: int = HTTPStatus.NOT_FOUND) -> Any:
    """Nova finds only the context's own project's, unless that is an admin's."""
    try:
        return objects.InstanceGroup.get_by_uuid(context, uuid)
    except exception.InstanceGroupNotFound:
        raise RequestError(status, "There is no such group.") from None


def judge(worker: Worker, context: Any, uuid: str) -> list[dict[str, Any]]:
    stored = read(context, uuid)
    state = GroupState(DryRunState(worker, context), worker.settings, uuid)
    group = state.group()
    # A member that is moving would otherwise count twice.
    members = tuple(Member(each.destination or each.host) for each in group.members)
    group = dataclasses.replace(group, members=members)
    broken = {violation.rule: violation.detail for violation in violations(group)}

    def verdict(rule: Rule | None, is_hard: bool) -> dict[str, Any]:
        is_known = is_hard and state.is_complete
        holds = rule not in broken if is_known else None
        return {"hard": is_hard, "holds": holds, "detail": broken.get(rule)}

    policy = group.policy.value
    if group.max_per_host > 1:
        policy += f", max_server_per_host={group.max_per_host}"
    return [
        {
            "rule": policy,
            "for_tenant": policy,
            "level": HOST,
            "source": "policy",
            "server": None,
            **verdict(None, group.policy in (Mode.AFFINITY, Mode.ANTI_AFFINITY)),
        },
        *(
            {
                "rule": rule.in_full,
                "for_tenant": str(rule),
                "level": rule.level,
                "source": rule.source.name.lower(),
                "server": state.author(rule, stored.project_id),
                **verdict(rule, bool(bounds([rule]))),
            }
            for rule in group.rules
        ),
    ]
