"""Planning servers into a server group that exists already."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from nova_holistic.decision.locations import Locations
from nova_holistic.decision.ports import CloudState, PatternRules
from nova_holistic.model.groups import Member
from nova_holistic.model.hosts import Host
from nova_holistic.model.problem import Binding
from nova_holistic.scheduler.patterns.membership import coming_members
from nova_holistic.scheduler.quota import checks
from nova_holistic.scheduler.request import NovaRequest
from nova_holistic.scheduler.worker import Worker


class _OtherPatterns(PatternRules):
    """Counts the servers that other patterns hold for a group among its members."""

    def __init__(
        self, worker: Worker, request: NovaRequest, own: Collection[str]
    ) -> None:
        """``own`` are the ids of the holds that this plan may have recorded."""
        self._records, self._request, self._own = worker.records, request, own

    def bindings(self, state: CloudState) -> Iterable[Binding]:
        return ()

    def partners(self, state: CloudState) -> Mapping[Host, float]:
        return {}

    def expected_members(self, state: CloudState, members: Locations) -> list[Member]:
        holds = (
            hold
            for hold in self._records.holds_of_project(self._request.project)
            if hold.terms["group"] == self._request.group and hold.id not in self._own
        )
        return coming_members(state, members, holds)


def admit(worker: Worker, requests: Sequence[NovaRequest]) -> None:
    """Check each such group's quota of members, and have its other holds counted."""
    existing = [each for each in requests if each.group and not each.is_group_new]
    # One request speaks for each group, or the holds would count several times.
    for group, request in {each.group: each for each in existing}.items():
        servers = {s for each in existing if each.group == group for s in each.servers}
        checks.check_new_members(worker, request, len(servers))
        request.pattern = _OtherPatterns(worker, request, servers)
