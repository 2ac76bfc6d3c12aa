"""The CandidateSource of a small cloud: Nova's own query to Placement."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from functools import cache, partial

import numpy as np
from oslo_config import cfg

from nova_holistic.decision.ports import Demand
from nova_holistic.model.hosts import Inventory, Resource
from nova_holistic.model.plan import Plan
from nova_holistic.model.problem import Kind, Option, Preference
from nova_holistic.scheduler.candidates.filtered_hosts import FilteredHosts
from nova_holistic.scheduler.candidates.source import NovaCandidates
from nova_holistic.scheduler.compat import nova_internals
from nova_holistic.scheduler.compat.nova_internals import Candidates
from nova_holistic.scheduler.placement.client import ListingScope
from nova_holistic.scheduler.placement.post_claim_usage import PostClaimUsage
from nova_holistic.scheduler.request import NovaRequest
from nova_holistic.shortlist.arrays import UNLIMITED, Domains, Integers, Mask
from nova_holistic.shortlist.rule_masks import RuleMasks


class WholeQueryCandidates(NovaCandidates):
    """Offers every host that Placement has room on, and that passes the filters."""

    _preferences: dict[str, Preference]

    def begin(self, demand: Demand) -> None:
        super().begin(demand)
        self._preferences = {}

    def _find(
        self, key: str, request: NovaRequest, filtered: FilteredHosts
    ) -> Collection[str]:
        found = self._ask(request)
        filtered.add(
            filtered.read_states(request.context, list(found.summaries)), found
        )
        return {host.name for host in filtered.states}

    def _ask(self, request: NovaRequest) -> Candidates:
        return request.candidates or self._query(request, unlimited=True)

    def _query(self, request: NovaRequest, *, unlimited: bool) -> Candidates:
        worker = self._worker
        return nova_internals.find_candidates(
            worker.host_manager,
            worker.placement,
            request.context,
            request.spec,
            unlimited=unlimited,
        )

    def offer(self, kind: Kind, competitors: int) -> Kind:
        key, hosts = kind.key, list(self.filtered[kind.key].options)
        if key not in self._preferences:
            self._preferences[key] = self._weigh(key, hosts, None)
        if (options := self._options(key, hosts)) == kind.options:
            return kind
        preference = self._preferences[key]
        return dataclasses.replace(kind, options=options, preference=preference)

    def before_claim(
        self, options: Sequence[Option], inventories: Mapping[Resource, Inventory]
    ) -> PostClaimUsage:
        return PostClaimUsage(
            self._worker.placement,
            self._context,
            options,
            inventories,
            estimated=(),
            generations={},
            remembered={},
            scope=ListingScope(len({resource.provider for resource in inventories})),
        )

    def rule_masks(self, kind: Kind, servers: int) -> tuple[Mask, RuleMasks]:
        hosts = list(self.filtered[kind.key].states)
        levels, settings = cache(partial(Domains.of, hosts)), self._worker.settings
        masks = RuleMasks(kind, servers, 0, levels, settings, self._project_occupancy)
        return np.ones(len(hosts), bool), masks

    def room(self, kind: Kind, competitors: int) -> tuple[RuleMasks, Integers]:
        filtered = self.filtered[kind.key]
        room = [
            max(option.room(filtered.inventories, UNLIMITED) for option in options)
            for options in filtered.options.values()
        ]
        return self.rule_masks(kind, competitors)[1], np.array(room, np.int64)


class UngroupedCandidates(WholeQueryCandidates):
    """After a lost claim, a lone server goes straight on to the next best host."""

    def exclude(self, plan: Plan) -> bool:
        if len(self._requested) > 1:
            return False
        (option,), (filtered,) = plan.options, self.filtered.values()
        filtered.options[option.host].remove(option)
        return True


class LimitedQueryCandidates(UngroupedCandidates):
    """The first try for servers in no group, which is as cheap as Nova's own.

    It keeps to ``[scheduler] max_placement_results``. That, or a lost claim, may leave
    out a host that has room.
    """

    _has_left_out = False

    @property
    def offers_whole_cloud(self) -> bool:
        return not self._has_left_out

    def _ask(self, request: NovaRequest) -> Candidates:
        found = request.candidates or self._query(request, unlimited=False)
        distinct = {id(each) for its in found.by_provider.values() for each in its}
        self._has_left_out = len(distinct) >= cfg.CONF.scheduler.max_placement_results
        return found

    def exclude(self, plan: Plan) -> bool:
        self._has_left_out = True
        return super().exclude(plan)
