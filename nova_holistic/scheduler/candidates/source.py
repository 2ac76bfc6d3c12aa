"""What the CandidateSources over Nova have in common."""

import abc
import contextlib
from collections.abc import Collection, Iterable, Mapping, Sequence

from nova import exception

from nova_holistic.decision.ports import CandidateSource, Demand
from nova_holistic.model.groups import Occupancy
from nova_holistic.model.hosts import Host, Inventory, Resource
from nova_holistic.model.problem import Kind, Option, Preference, Trial
from nova_holistic.scheduler.candidates.filter_trial import FilterTrial
from nova_holistic.scheduler.candidates.filtered_hosts import FilteredHosts
from nova_holistic.scheduler.candidates.weighing import weigh
from nova_holistic.scheduler.index.scores import CloudScale
from nova_holistic.scheduler.placement.post_claim_usage import PostClaimUsage
from nova_holistic.scheduler.placement.query import Query
from nova_holistic.scheduler.request import NovaRequest
from nova_holistic.scheduler.state.nova_state import NovaState
from nova_holistic.scheduler.worker import Worker
from nova_holistic.shortlist.arrays import Mask
from nova_holistic.shortlist.rule_masks import RuleMasks


class NovaCandidates(CandidateSource[NovaRequest], abc.ABC):
    """Has Nova's own filters and weighers judge every host that it offers."""

    def __init__(
        self, worker: Worker, state: NovaState, requests: Sequence[NovaRequest]
    ) -> None:
        self._worker, self._state = worker, state
        self._context = requests[0].context
        self._requested = {server for each in requests for server in each.servers}
        self._inventories: Mapping[Resource, Inventory] = {}
        #: By the key of each kind.
        self.filtered: dict[str, FilteredHosts] = {}

    def begin(self, demand: Demand) -> None:
        self._demand = demand

    def add(
        self, key: str, request: NovaRequest, servers: Sequence[str]
    ) -> Collection[str]:
        filtered = FilteredHosts(
            self._worker.host_manager, request.spec, servers, self._state.topology
        )
        names = self._find(key, request, filtered)
        self.filtered[key] = filtered
        return names

    def inventories(self) -> Mapping[Resource, Inventory]:
        """Where two kinds have read different figures, the lower room counts."""
        read: dict[Resource, Inventory] = {}
        estimated: dict[Resource, Inventory] = {}
        for key, filtered in self.filtered.items():
            providers = self._estimated_for(key)
            for resource, seen in filtered.inventories.items():
                figures = estimated if resource.provider in providers else read
                earlier = figures.get(resource, seen)
                figures[resource] = seen if seen.free <= earlier.free else earlier
        self._inventories = estimated | read
        return self._inventories

    def physical(self, resource: Resource) -> float:
        return self._worker.physical(
            self._context, resource, self._inventories[resource]
        )

    def new_trial(self) -> Trial:
        return FilterTrial(self.filtered)

    @abc.abstractmethod
    def before_claim(
        self, options: Sequence[Option], inventories: Mapping[Resource, Inventory]
    ) -> PostClaimUsage:
        """Called just before these options are claimed."""

    def after_conflict(self, options: Sequence[Option]) -> None:
        """Called when the claim of these options has been lost or undone."""
        return

    def has_room(self, options: Sequence[Option]) -> bool:
        """For a plan that no claim will check: whether any estimate was right."""
        return True

    def restart_clocks(self) -> None:
        """Allow a new search the whole time limit."""
        return

    @abc.abstractmethod
    def rule_masks(self, kind: Kind, servers: int) -> tuple[Mask, RuleMasks]:
        """The hosts that may take a server, and what the rules say of each host."""

    @abc.abstractmethod
    def _find(
        self, key: str, request: NovaRequest, filtered: FilteredHosts
    ) -> Collection[str]:
        """Start on a kind's hosts. Returns the names of all that it might get."""

    def _queries(self, request: NovaRequest) -> Sequence[Query]:
        """What Nova would ask of Placement. There is none if a prefilter refuses."""
        if not request.queries:
            # A copy, since the prefilters would mark the spec again for each attempt.
            spec = request.spec.obj_clone()
            with contextlib.suppress(exception.NoValidHost):
                return self._worker.queries_for_cycle(
                    request.context, spec, request.nics
                )
        return request.queries

    def _estimated_for(self, key: str) -> Collection[str]:
        """The providers whose room was not read from Placement."""
        return ()

    def _options(self, key: str, hosts: Iterable[Host]) -> tuple[Option, ...]:
        options = self.filtered[key].options
        return tuple(option for host in hosts for option in options[host])

    def _weigh(
        self, key: str, hosts: Sequence[Host], scale: CloudScale | None
    ) -> Preference:
        if key not in self._requested:
            # A member that is only planned for needs room, and no particular host.
            return Preference()
        return weigh(self.filtered[key], hosts, scale, alone=self._demand.kinds == 1)

    def _project_occupancy(self, project: str, level: str) -> Occupancy:
        servers = self._demand.project_servers(project)
        return Occupancy(servers, level, allow_for_undo=True)
