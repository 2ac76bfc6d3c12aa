"""Looking further when members of a soft-anti-affinity group would share a host.

The index knows nothing of constraints, which may forbid most of the hosts listed.
"""

from collections import Counter
from collections.abc import Mapping

from nova_holistic.model.groups import Group
from nova_holistic.model.hosts import Host
from nova_holistic.model.plan import Method, Plan
from nova_holistic.model.problem import Kind
from nova_holistic.model.rules import Mode
from nova_holistic.scheduler.candidates.host_search import HostSearch, SearchTarget

_CUT_SHORT = (Method.INCUMBENT, Method.GREEDY)


class Crowding:
    """Remembers each widening, so that it can be undone if the plan gets worse."""

    def __init__(self) -> None:
        #: The searches that were widened after the last plan, and that plan's excess.
        self._widened: list[HostSearch] = []
        self._excess = 0
        self._has_done_harm = False

    def relieve(
        self, plan: Plan, searches: Mapping[Kind, tuple[HostSearch, SearchTarget]]
    ) -> bool:
        """Whether any shortlist has been widened."""
        if self._has_done_harm or plan.refused or plan.method in _CUT_SHORT:
            return False
        excess = _excess(plan)
        self._excess = _total(excess)
        self._widened = [
            search
            for kind, (search, target) in searches.items()
            if kind.group in excess and search.spread_out(target, excess[kind.group])
        ]
        return bool(self._widened)

    def take_back(self, plan: Plan) -> bool:
        """Undo a widening that did harm, as when the larger model ran out of time."""
        widened, self._widened = self._widened, []
        if not widened or not (plan.refused or _total(_excess(plan)) > self._excess):
            return False
        for search in widened:
            search.narrow()
        self._has_done_harm = True
        return True


def _excess(plan: Plan) -> dict[Group, Counter[Host]]:
    """For each group, the servers that join another of its members, by host."""
    taken: dict[Group, set[str]] = {}
    excess: dict[Group, Counter[Host]] = {}
    for request, assignments in plan.placed.items():
        group = request.kind.group
        if not group or group.policy is not Mode.SOFT_ANTI_AFFINITY:
            continue
        if group not in taken:
            taken[group] = {member.host.name for member in group.members}
        for host in (assignment.option.host for assignment in assignments):
            if host.name in taken[group]:
                excess.setdefault(group, Counter())[host] += 1
            taken[group].add(host.name)
    return excess


def _total(excess: Mapping[Group, Counter[Host]]) -> int:
    return sum(each.total() for each in excess.values())
