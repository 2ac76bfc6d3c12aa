"""The CandidateSource that sees every candidate, by Nova's own query to Placement."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from functools import cache, partial

import numpy as np

from nova_holistic.decision.ports import Demand
from nova_holistic.model.hosts import Inventory, Resource
from nova_holistic.model.problem import Kind, Option, Preference
from nova_holistic.scheduler.candidates.filtered_hosts import FilteredHosts
from nova_holistic.scheduler.candidates.source import NovaCandidates
from nova_holistic.scheduler.compat.nova_internals import Candidates
from nova_holistic.scheduler.index import fallback_query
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
        placement, queries = self._worker.placement, self._queries(request)
        return fallback_query.ask(placement, request.context, queries)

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
