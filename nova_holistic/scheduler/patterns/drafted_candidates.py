"""The CandidateSources for a whole pattern: a draft's hosts first, and at last all."""

import abc
import dataclasses
from collections.abc import Callable, Collection, Sequence
from functools import cache

import numpy as np

from nova_holistic.decision.ports import Demand
from nova_holistic.model.plan import Plan
from nova_holistic.model.problem import Kind, Problem
from nova_holistic.patterns.placing.drafting import Draft, DraftInputs
from nova_holistic.patterns.placing.joint import PatternInputs
from nova_holistic.scheduler.candidates.indexed import IndexedCandidates
from nova_holistic.scheduler.candidates.source import NovaCandidates
from nova_holistic.scheduler.candidates.whole_query import WholeQueryCandidates
from nova_holistic.shortlist.arrays import UNLIMITED, Domains, HostEstimates

#: Up to so many options in all, the model needs no draft.
_FEW = 100
#: For each draft in turn, how many distant hosts each server is offered too.
_WIDTHS = (0, 2)


class DraftedCandidates(NovaCandidates):
    """A model of every role on every host is slow, so a greedy draft picks hosts.

    If the solver refuses those, there is a wider draft, and then no draft at all.
    """

    inputs: PatternInputs
    #: The plan that the search ended with.
    plan: Plan

    def begin(self, demand: Demand) -> None:
        # Without groups, so that the roles are not given shares of one shortlist.
        super().begin(demand._replace(groups=()))
        self._widths = list(_WIDTHS)
        #: The kinds' routed networks, as read for this round. None between rounds.
        self._prepared_for: object = None
        #: The hosts of the latest draft, by the key of each kind.
        self._drafted: dict[str, Collection[str]] = {}

    @property
    def is_final(self) -> bool:
        """Whether every host may be offered, so that a refusal stands."""
        return not self._widths

    def prepare(self, kinds: Sequence[Kind]) -> None:
        if (networks := [kind.networks for kind in kinds]) != self._prepared_for:
            self._prepared_for = networks
            self._start_round(kinds)

    def widen(
        self, plan: Plan, kinds: Sequence[Kind], leads: Callable[[], list[str] | None]
    ) -> bool:
        if plan.refused and not self.is_final:
            del self._widths[0]
            self._prepared_for = None
            return True
        refused = [request.kind for request in plan.refused]
        return super().widen(plan, refused or kinds, lambda: None)

    def qualify(self, plan: Plan) -> Plan:
        self.plan = super().qualify(plan)
        return self.plan

    @abc.abstractmethod
    def _start_round(self, kinds: Sequence[Kind]) -> None:
        """Make the next draft, if there is to be one."""

    def _draft(self, inputs: DraftInputs) -> None:
        draft = Draft(self.inputs, inputs, self._worker.settings)
        self._drafted = {
            k.key: draft.hosts(k, self._widths[0]) for k in inputs.estimates
        }


class DraftedWholeQuery(DraftedCandidates, WholeQueryCandidates):
    def offer(self, kind: Kind, competitors: int) -> Kind:
        kind = super().offer(kind, competitors)
        if self.is_final or kind.key not in self._drafted:
            return kind
        names = self._drafted[kind.key]
        options = tuple(each for each in kind.options if each.host.name in names)
        return dataclasses.replace(kind, options=options)

    def _start_round(self, kinds: Sequence[Kind]) -> None:
        options = [len(kind.options) for kind in kinds]
        if not self._drafted and (sum(options) <= _FEW or not all(options)):
            self._widths.clear()
        if self.is_final:
            return
        hosts = sorted({h for each in self.filtered.values() for h in each.options})
        problem, estimates = Problem(requests=(), inventories=self.inventories()), {}
        for kind in kinds:
            offers = (self.filtered[kind.key].options.get(host, ()) for host in hosts)
            room = [max([0, *(problem.room(o, UNLIMITED) for o in x)]) for x in offers]
            score = [kind.preference.score(host) for host in hosts]
            estimates[kind] = HostEstimates(
                np.array(room, np.int64),
                np.array(score),
                np.zeros(len(hosts), np.int64),
            )
        risks = {
            kind: np.array([kind.preference.risks.get(h, 0) for h in hosts], float)
            for kind in kinds
        }
        levels = cache(lambda level: Domains.of(hosts, level))
        occupancy = cache(self._project_occupancy)
        self._draft(DraftInputs(levels, hosts.__getitem__, estimates, occupancy, risks))


class DraftedIndex(DraftedCandidates, IndexedCandidates):
    def begin(self, demand: Demand) -> None:
        super().begin(demand)
        self._competitors: dict[str, int] = {}
        #: Hosts that have passed, for roles that the index knows too little about.
        self._passed: dict[str, Collection[str]] = {}

    def offer(self, kind: Kind, competitors: int) -> Kind:
        self._competitors[kind.key] = competitors
        # No host is read until there is a draft.
        return super().offer(kind, competitors) if self._drafted else kind

    def _start_round(self, kinds: Sequence[Kind]) -> None:
        if self.is_final:
            self._require_drafted()
            self.restart_clocks()
            return
        # A second time if Nova turns drafted hosts down, as the index learns from that.
        for is_last in (False, True):
            self._draft(self._inputs(kinds))
            self._require_drafted()
            if is_last or not any(list(map(self._has_lost_hosts, kinds))):
                return

    def _require_drafted(self) -> None:
        for key, names in self._drafted.items():
            self._searches[key].require(names, is_confined=not self.is_final)
        self._forget_shortlists()

    def _has_lost_hosts(self, kind: Kind) -> bool:
        """A role that has lost most searches by itself, and keeps to what it finds."""
        key, search = kind.key, self._searches[kind.key]
        competitors, drafted = self._competitors[key], len(self._drafted[key])
        hosts = {each.host for each in self.offer(kind, competitors).options}
        if not search.confirm(hosts):
            hosts = set(self._shortlist(kind, competitors))
        if 2 * len(hosts) < drafted:
            search.require((), is_confined=False)
            self._passed[key] = [h.name for h in self._shortlist(kind, competitors)]
        return len(hosts) < drafted

    def _inputs(self, kinds: Sequence[Kind]) -> DraftInputs:
        labels, estimates, risks = self._index.labels, {}, {}
        for kind in kinds:
            search = self._searches[kind.key]
            found = estimates[kind] = search.estimates_for(labels)
            if passed := self._passed.get(kind.key):
                found.room[~labels.table.hosts.hosts_in(passed)] = 0
            risks[kind] = search.risks(labels, found.room > 0)
        return DraftInputs(
            labels.domains,
            lambda row: self._state.host(labels.table.names[row]),
            estimates,
            cache(self._project_occupancy),
            risks,
        )
