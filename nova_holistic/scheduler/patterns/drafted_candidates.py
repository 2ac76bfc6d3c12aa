"""The hosts that a whole pattern is offered: a draft's first, and at last all."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from nova_holistic.decision.problem_builder import ProblemBuilder
from nova_holistic.decision.timings import DecisionRecord, Stage
from nova_holistic.model.groups import Occupancy
from nova_holistic.model.problem import Kind
from nova_holistic.patterns.placing import joint
from nova_holistic.patterns.placing.drafting import Draft, DraftInputs
from nova_holistic.patterns.placing.joint import PatternInputs, PatternPlan
from nova_holistic.scheduler.candidates.filtered_hosts import FilteredHosts
from nova_holistic.scheduler.candidates.indexed import IndexedCandidates
from nova_holistic.scheduler.patterns.role_requests import RoleRequest
from nova_holistic.scheduler.state.topology import AggregateTopology
from nova_holistic.scheduler.worker import Worker
from nova_holistic.shortlist.arrays import PLENTY, Domains, HostEstimates

#: Up to so many options in all, the model needs no draft.
_FEW = 100
#: For each try before the last, the hosts afar that each server is offered too.
_WIDTHS = (0, 2)


class PatternBriefing(ProblemBuilder):
    def __init__(
        self,
        worker: Worker,
        parts: Sequence[RoleRequest],
        topology: AggregateTopology,
        record: DecisionRecord,
    ) -> None:
        self._parts = {part.ticket.servers[0]: part for part in parts}
        #: The hosts of the latest draft, and whether no other is offered.
        self._drafted: Mapping[FilteredHosts, Collection[str]] = {}
        self._is_confined = False
        #: Hosts that have passed, for roles that the index knows too little about.
        self._vetted: dict[FilteredHosts, Collection[str]] = {}
        #: In a small cloud, each kind with all its options.
        self._everywhere: dict[FilteredHosts, Kind] = {}
        tickets = [part.ticket for part in parts]
        for ticket in tickets:
            if worker.host_manager.is_large and not ticket.queries:
                ticket.queries = worker.queries(ticket.context, ticket.spec)
        super().__init__(worker, tickets, topology, None, unlimited=True, record=record)

    def part(self, survey: FilteredHosts) -> RoleRequest:
        return self._parts[survey.servers[0]]

    def place(self, brief: PatternInputs) -> PatternPlan:
        options = sum(len(kind.options) for kind in self.surveys)
        is_large = self.party or (
            options > _FEW and all(k.options for k in self.surveys)
        )
        for width in _WIDTHS if is_large else ():
            self._follow_draft(brief, width)
            outcome = self._solve(brief, is_final=False)
            if not outcome.plan.refused:
                return outcome
        self._is_confined = False
        if self.party:
            self.party.restart_clocks()
        self._shortlist_again()
        return self._solve(brief, is_final=True)

    def _solve(self, brief: PatternInputs, is_final: bool) -> PatternPlan:
        while True:
            with self._record.stage(Stage.SOLVE):
                solver = self._worker.solver
                outcome = joint.solve(solver, brief, self.problem(), is_final)
            plan = outcome.plan
            self._record.method = plan.method
            if plan.refused and not is_final:
                return outcome
            if plan.refused and self.hearing and self.hearing.make_exact():
                continue
            if not self.party:
                return outcome
            kinds = [r.kind for r in plan.refused] or self.surveys
            if not self.party.reconsider(plan, {k: self.surveys[k] for k in kinds}):
                return outcome._replace(plan=self.party.qualify(plan, self.surveys))
            self._shortlist_again()

    def _shortlist_again(self) -> None:
        """In a small cloud too."""
        self._replace(lambda kind: self._with_hosts(kind, self.surveys[kind]))

    def _follow_draft(self, brief: PatternInputs, width: int) -> None:
        """Again if Nova turns drafted hosts down, since the index learns from that."""
        settings = self._worker.configuration.settings
        for is_last in (False, True):
            draft = Draft(brief, self._landscape(), settings)
            drafted = {s: draft.hosts(kind, width) for kind, s in self.surveys.items()}
            self._drafted, self._is_confined = drafted, True
            self._shortlist_again()
            if is_last or not self.party or not self._has_lost_hosts(self.party):
                return

    def _has_lost_hosts(self, party: IndexedCandidates) -> bool:
        """A role that has lost most searches by itself, and keeps to what it finds."""
        has_lost = False
        for kind, survey in self.surveys.items():
            drafted = self._drafted[survey]
            if not party.confirm(survey, {option.host for option in kind.options}):
                kind = self._with_hosts(kind, survey)
            kept = len({option.host for option in kind.options})
            has_lost |= kept < len(drafted)
            if 2 * kept < len(drafted):
                party.steer(survey, (), is_confined=False)
                hosts, _ = party.shortlist(kind, survey, self._competitors(kind))
                self._vetted[survey] = [host.name for host in hosts]
        return has_lost

    def _landscape(self) -> DraftInputs:
        @cache
        def occupancy(project: str, level: str) -> Occupancy:
            return Occupancy(self._project_servers(project), level, allow_for_undo=True)

        if party := self.party:
            labels = party.index.labels

            def outlook(survey: FilteredHosts) -> HostEstimates:
                found = party.outlook(survey, labels)
                if vetted := self._vetted.get(survey):
                    found.room[~labels.table.hosts.hosts_in(vetted)] = 0
                return found

            outlooks = {k: outlook(s) for k, s in self.surveys.items()}
            return DraftInputs(
                labels.domains,
                lambda row: self.topology.host(labels.table.names[row]),
                outlooks,
                occupancy,
                {
                    kind: party.risks(survey, labels, outlooks[kind].room > 0)
                    for kind, survey in self.surveys.items()
                },
            )
        hosts = sorted({h for survey in self.surveys.values() for h in survey.options})
        problem, outlooks = self.problem(), {}
        for kind, survey in self.surveys.items():
            offers = (survey.options.get(host, ()) for host in hosts)
            room = [max([0, *(problem.room(o, PLENTY) for o in x)]) for x in offers]
            score = [kind.preference.score(host) for host in hosts]
            outlooks[kind] = HostEstimates(
                np.array(room, np.int64),
                np.array(score),
                np.zeros(len(hosts), np.int64),
            )
        levels = cache(lambda level: Domains.of(hosts, level))
        risks = {
            kind: np.array([kind.preference.risks.get(h, 0) for h in hosts], float)
            for kind in self.surveys
        }
        return DraftInputs(levels, hosts.__getitem__, outlooks, occupancy, risks)

    def _traits(self, survey: FilteredHosts) -> dict[str, Any]:
        part = self.part(survey)
        return {"group": part.group, "role": part.role.name, "numbers": part.numbers}

    def _competitors(self, kind: Kind) -> int:
        """Its group, since the draft has found other hosts for other roles."""
        group = (p for p in self._parts.values() if p.group and p.group is kind.group)
        return sum(len(part.numbers) for part in group) or len(kind.numbers)

    def _with_hosts(self, kind: Kind, survey: FilteredHosts) -> Kind:
        names = self._drafted.get(survey, ())
        if self.party:
            if not self._drafted:
                return kind
            self.party.steer(survey, names, self._is_confined)
            return super()._with_hosts(kind, survey)
        if survey not in self._everywhere:
            self._everywhere[survey] = super()._with_hosts(kind, survey)
        whole = self._everywhere[survey]
        options = (
            o for o in whole.options if not self._is_confined or o.host.name in names
        )
        return dataclasses.replace(whole, options=tuple(options))
