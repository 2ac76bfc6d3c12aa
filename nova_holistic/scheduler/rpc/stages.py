"""How many hosts each stage of a decision removed, and which hosts are left."""

import dataclasses
from collections import Counter
from typing import Any

from nova_holistic.constraints.limits import LimitConstraint
from nova_holistic.model import faults
from nova_holistic.model.facts import Unreadable
from nova_holistic.model.hosts import HOST, Host
from nova_holistic.model.layout import Placement
from nova_holistic.model.limits import Limit
from nova_holistic.model.plan import Cause
from nova_holistic.model.plugins import Constraint
from nova_holistic.model.problem import Binding, Kind, Problem, Request
from nova_holistic.model.rules import Mode
from nova_holistic.policy.cloud_view import ProposedServers
from nova_holistic.policy.plugins import Errors
from nova_holistic.scheduler.candidates.filtered_hosts import FilteredHosts
from nova_holistic.scheduler.candidates.source import NovaCandidates
from nova_holistic.scheduler.index.starter import count_nodes
from nova_holistic.scheduler.worker import Worker

_ELSEWHERE = "requested host"
_NO_ROOM = "room, at the aggregates' allocation ratios"
#: How many of the hosts that are left an answer names.
_MOST_HOSTS = 10


def stages(
    worker: Worker, candidates: NovaCandidates, problem: Problem, request: Request
) -> dict[str, Any]:
    """The ``stages`` of an explanation and, for one server, its ``destinations``."""
    kind, servers = request.kind, max(request.count, request.size or 0)
    filtered = candidates.filtered[kind.key]
    allowed, masks = candidates.rule_masks(kind, servers)
    passing, by_rule = int(allowed.sum()), Counter[str]()
    # A host counts for the first rule that removes it.
    for rule, mask in zip(masks.hard_rules, masks.allowed_by_rule, strict=True):
        by_rule[_name(kind, rule)] += int((allowed & ~mask).sum())
        allowed = allowed & mask
    best: list[Host] = []
    if servers == 1:
        best, others = _try_each_host(worker, problem, request)
        by_rule.update(others)

    filters = Counter(_first_refusing(filtered, *each) for each in filtered.rejected)
    offered = passing + filters.total()
    left = max(offered, count_nodes(worker.host_manager))
    removed = {"placement": left - offered}
    if _ELSEWHERE in filters:
        removed[_ELSEWHERE] = filters[_ELSEWHERE]
    for each in filtered.host_manager.enabled_filters:
        removed[type(each).__name__] = filters[type(each).__name__]
    removed["rules"] = min(passing, by_rule.total())
    rows: list[dict[str, Any]] = []
    for stage, count in removed.items():
        left -= count
        rows.append({"stage": stage, "removed": count, "left": left})
    rows[-1]["rules"] = [{"rule": name, "removed": n} for name, n in by_rule.items()]
    if servers > 1:
        return {"stages": rows}
    names = list(dict.fromkeys(host.name for host in best))[:_MOST_HOSTS]
    count = max(left, len(best)) if best else 0
    return {"stages": rows, "destinations": {"count": count, "hosts": names}}


def _name(kind: Kind, rule: Limit | Binding | Cause) -> str:
    if isinstance(rule, Cause):
        return rule.rule
    if isinstance(rule, Binding):
        return rule.name
    if rule.rule:
        return rule.rule.in_full
    policy = kind.group.policy if kind.group else None
    if rule.level == HOST and policy in (Mode.AFFINITY, Mode.ANTI_AFFINITY):
        return f"the group's {policy} policy"
    return f"max_racks_per_project={rule.number}"


def _try_each_host(
    worker: Worker, problem: Problem, request: Request
) -> tuple[list[Host], Counter[str]]:
    """The hosts that may take the server, best first, and why each other may not.

    The reasons are only those that no mask counts, such as policies and plugins.
    """
    request = dataclasses.replace(request, size=None)
    if not (options := request.kind.options):
        return [], Counter()
    problem = dataclasses.replace(problem, requests=(request,))
    task, _ = worker.solver.as_placed(problem, {request: options[:1]})
    (request,) = task.problem.requests
    masked = {each.name for each in request.kind.bindings}
    masked |= {faults.ON_NETWORK, faults.ON_SEGMENT, faults.ADDRESSES}

    def has_mask(constraint: Constraint) -> bool:
        name = constraint.cause.rule if constraint.cause else None
        return isinstance(constraint, LimitConstraint) or name in masked

    constraints = sorted(task.constraints, key=has_mask, reverse=True)
    allowed: dict[Host, None] = {}
    reasons: dict[Host, str] = {}
    for option in task.rank(request):
        placement = task.alone(request, option)
        broken = next((c for c in constraints if _breaks(placement, c)), None)
        if not broken:
            allowed[option.host] = None
        elif not has_mask(broken):
            reasons[option.host] = _reason(broken, placement)
    return list(allowed), Counter(r for h, r in reasons.items() if h not in allowed)


def _breaks(placement: Placement, constraint: Constraint) -> bool:
    return any(any(constraint.violations(view)) for view in placement.views)


def _reason(constraint: Constraint, placement: Placement) -> str:
    if isinstance(constraint, Errors):
        (slot,) = placement.slots
        proposal = ProposedServers(slot.kind.profile, slot.host.name)
        try:
            for row, _ in placement.problem.evaluator.violations([proposal]):
                return f"the policy {row.policy}"
        except Unreadable:
            return "policies that cannot be checked now"
    return constraint.cause.rule if constraint.cause else _NO_ROOM


def _first_refusing(filtered: FilteredHosts, state: Any, candidates: list[Any]) -> str:
    """The name of the first filter that turns a host down."""
    state.allocation_candidates = list(candidates)
    for each in filtered.host_manager.enabled_filters:
        if not list(each.filter_all([state], filtered.spec) or ()):
            return type(each).__name__
    return _ELSEWHERE
