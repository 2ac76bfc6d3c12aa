"""The scouts of one briefing, and what they make of a plan."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any

from nova.scheduler.filters import affinity_filter

from nova_holistic.constraints.oversubscription import free_at, tightened_ratio
from nova_holistic.model.columns import Levels, Mask, Outlook, Vector
from nova_holistic.model.groups import Member, Occupancy
from nova_holistic.model.hosts import Host, Resource
from nova_holistic.model.plan import Plan, Refusal, Verdict
from nova_holistic.model.problem import Kind, Option
from nova_holistic.model.settings import DEFAULTS
from nova_holistic.scheduler.concurrency import each
from nova_holistic.scheduler.crowding import Crowding
from nova_holistic.scheduler.index.keeper import Index
from nova_holistic.scheduler.index.labels import Labels
from nova_holistic.scheduler.index.scores import Backdrop
from nova_holistic.scheduler.offers import Offers
from nova_holistic.scheduler.placement import Stock
from nova_holistic.scheduler.query import Query
from nova_holistic.scheduler.scout import Scout, Wanted
from nova_holistic.scheduler.survey import Survey
from nova_holistic.scheduler.worker import Worker
from nova_holistic.solver.guidance import Guidance
from nova_holistic.solver.shares import Shares

_PROVED = (Verdict.NO_ROOM, Verdict.RULE)


class Party:
    def __init__(
        self,
        worker: Worker,
        index: Index,
        context: Any,
        project_servers: Callable[[str], Sequence[Member]],
        *,
        trusting: bool,
        alternates: int,
    ) -> None:
        self._worker = worker
        self.index = index
        self._context = context
        self._project_servers = project_servers
        self._is_trusting = trusting
        self._alternates = alternates
        self._scouts: dict[Survey, Scout] = {}
        self._wanted: dict[Survey, Wanted] = {}
        self._crowding = Crowding()
        #: While set, each kind is offered only its share of a shortlist.
        self.shares: Shares | None = None
        self._states: dict[tuple[str, ...], dict[str, Any]] = {}

    def enlist(self, survey: Survey, context: Any, queries: Sequence[Query]) -> None:
        worker = self._worker
        settings = worker.configuration.settings
        self._scouts[survey] = Scout(
            self.index,
            survey,
            Offers(
                self.index,
                worker.placement,
                context,
                queries,
                trusting=self._is_trusting,
            ),
            partial(self._read_states, survey),
            time_limit=settings.time_limit,
            foresees_costs=set(settings.costs) <= set(DEFAULTS.costs),
            only_hosts=self._beside(survey),
        )

    def shortlist(
        self, kind: Kind, survey: Survey, servers: int
    ) -> tuple[list[Host], Backdrop]:
        """``servers`` counts those of every kind, since they compete for the hosts."""

        @cache
        def occupancy(project: str, level: str) -> Occupancy:
            return Occupancy(self._project_servers(project), level, doubting=True)

        @cache
        def guide(levels: Levels) -> Guidance:
            settings = self._worker.configuration.settings
            rivals = servers - len(survey.servers)
            return Guidance(kind, servers, rivals, levels, settings, occupancy)

        wanted = self._wanted[survey] = Wanted(guide, servers, self._alternates)
        scout = self._scouts[survey]
        shares = self.shares
        cut = partial(shares.cut, survey, len(survey.servers)) if shares else None
        return scout.hosts(wanted, cut), scout.backdrop

    def reconsider(self, plan: Plan, surveys: Mapping[Kind, Survey]) -> bool:
        """Whether the shortlists have changed, so that the plan must be made again."""
        if self.shares and not self.shares.vouch_for(plan, self._alternates):
            return True
        if self._crowding.take_back(plan):
            return True
        needs = dict(self._needs(plan))
        is_sized = any(request.size for request in plan.refused)
        widened = False
        for kind, survey in surveys.items() if needs else ():
            scout, wanted = self._scouts[survey], self._wanted[survey]
            if kind in needs:
                widened |= scout.widen(wanted, needs[kind])
            else:
                # A size may have failed for want of room for the other kinds.
                widened |= scout.make_way(wanted) or (
                    is_sized and scout.make_exact(wanted)
                )
        scouts = {k: (self._scouts[s], self._wanted[s]) for k, s in surveys.items()}
        if widened or self._crowding.relieve(plan, scouts):
            return True
        hosts: dict[Kind, set[Host]] = {}
        for request, assignments in plan.placed.items():
            hosts.setdefault(request.kind, set()).update(
                option.host for a in assignments for option in (a.option, *a.alternates)
            )
        # Every kind at once, so as to solve again only once.
        verdicts = [self._scouts[surveys[k]].confirm(each) for k, each in hosts.items()]
        return not all(verdicts)

    def follow(self, leads: Sequence[str]) -> None:
        for scout in self._scouts.values():
            scout.follow(leads)

    def steer(self, survey: Survey, hosts: Collection[str], is_confined: bool) -> None:
        self._scouts[survey].steer(hosts, is_confined)

    def confirm(self, survey: Survey, hosts: Collection[Host]) -> bool:
        return self._scouts[survey].confirm(hosts)

    def outlook(self, survey: Survey, labels: Labels) -> Outlook:
        return self._scouts[survey].outlook(labels)

    def risks(self, survey: Survey, labels: Labels, among: Mask) -> Vector:
        return self._scouts[survey].risks(labels, among)

    def any_safer(
        self, survey: Survey, names: Collection[str], than: Collection[Host]
    ) -> bool:
        labels, scout = self.index.labels, self._scouts[survey]
        rows = [labels.table.row_of[host.node] for host in than]
        is_named = labels.table.hosts.hosts_in(names) & (scout.room(labels) > 0)
        among = is_named.copy()
        among[rows] = True
        risks = scout.risks(labels, among)
        return bool((risks[is_named] < risks[rows].max()).any())

    def qualify(self, plan: Plan, surveys: Mapping[Kind, Survey]) -> Plan:
        """A refusal speaks for the whole cloud only if the search came to its end."""
        refused = dict(plan.refused)
        for request, refusal in plan.refused.items():
            scout = self._scouts[surveys[request.kind]]
            if scout.is_out_of_time:
                # With its causes, so that a rule which may be relaxed still is.
                refused[request] = Refusal(Verdict.OUT_OF_TIME, refusal.causes)
            elif scout.offers.found_nothing:
                refused[request] = Refusal(Verdict.NO_CANDIDATES)
        return dataclasses.replace(plan, refused=refused)

    def restart_clocks(self) -> None:
        for scout in self._scouts.values():
            scout.restart_clock()

    def census(self, survey: Survey) -> tuple[int, int]:
        return self._scouts[survey].census(self._wanted[survey])

    def believed_by(self, survey: Survey) -> set[str]:
        return self._scouts[survey].offers.believed

    @property
    def believed(self) -> set[str]:
        """The providers whose inventories were only estimated."""
        return set().union(*(s.offers.believed for s in self._scouts.values()))

    @property
    def generations(self) -> dict[str, int]:
        """Of each provider, one that it had before now."""
        return {
            provider: generation
            for scout in self._scouts.values()
            for provider, generation in scout.offers.generations.items()
        }

    def expect(self, options: Sequence[Option]) -> None:
        """Count a claim in the index, so that the next request looks elsewhere."""
        table = self.index.labels.table
        for option in options:
            root = option.host.node
            amounts = {
                r.resource_class: n
                for r, n in option.uses.items()
                if r.provider == root
            }
            table.take(table.row_of[root], amounts)

    def has_room(self, options: Sequence[Option]) -> bool:
        """Ask Placement, for a plan that no claim will check."""
        believed = self.believed
        unchecked = [option for option in options if option.host.node in believed]
        stocks = self.learn(unchecked)
        used = Counter[Resource]()
        for option in unchecked:
            used.update(option.uses)
        return all(
            _could_give(stock := stocks[resource.provider], resource, amount)
            and used[resource] <= _free(option.host, resource, stock)
            for option in unchecked
            for resource, amount in option.uses.items()
            if resource.provider in stocks
        )

    def learn(self, options: Sequence[Option]) -> Mapping[str, Mapping[str, Stock]]:
        """Read what the hosts really have, and correct the index."""
        placement, table = self._worker.placement, self.index.labels.table
        roots = {option.host.node for option in options}
        stocks = each(partial(placement.stock, self._context), roots)
        for root, stock in stocks.items():
            table.correct(
                table.row_of[root], {c: s.inventory for c, s in stock.items()}
            )
        for option in options:
            root = option.host.node
            mine = ((r, n) for r, n in option.uses.items() if r.provider == root)
            if not all(_could_give(stocks[root], *use) for use in mine):
                table.is_odd[table.row_of[root]] = True
        return stocks

    def _needs(self, plan: Plan) -> Iterator[tuple[Kind, int]]:
        """For each refused kind, the fewest servers that a better plan would place."""
        placed = Counter[Kind]()
        for request in plan.placed:
            placed[request.kind] += request.count
        refused = (
            r for r, refusal in plan.refused.items() if refusal.verdict in _PROVED
        )
        is_alone = len(plan.refused) == len(self._scouts) == 1 and not plan.placed
        for request in sorted(refused, key=lambda each: -each.count):
            needed, group = placed[request.kind] + request.count, request.kind.group
            if is_alone and group and request.size:
                needed = max(needed, request.size - len(group.members))
            yield request.kind, needed

    def _read_states(self, survey: Survey, uuids: Sequence[str]) -> list[Any]:
        """Kinds share each host's state, which is dear to build."""
        states = self._states.setdefault(tuple(cell.uuid for cell in survey.cells), {})
        if unread := [uuid for uuid in uuids if uuid not in states]:
            found = survey.read_states(self._context, unread)
            states |= dict.fromkeys(unread) | {state.uuid: state for state in found}
        return [states[uuid] for uuid in uuids if states[uuid]]

    def _beside(self, survey: Survey) -> set[str] | None:
        """The only hosts that Nova's ``same_host`` hint could accept."""
        filters = survey.host_manager.enabled_filters
        if not any(type(each) is affinity_filter.SameHostFilter for each in filters):
            return None
        if not (targets := (survey.spec.scheduler_hints or {}).get("same_host")):
            return None
        servers = self._worker.locator(self._context).locate(targets).values()
        ends = ((s.host, s.destination, s.evacuated_from) for s in servers)
        return {host for hosts in ends for host in hosts if host}


def _free(host: Host, resource: Resource, stock: Mapping[str, Stock]) -> int:
    held = stock[resource.resource_class]
    if (ratio := tightened_ratio(host, resource)) is None:
        return held.inventory.free
    return min(held.inventory.free, free_at(ratio, held.physical, held.inventory))


def _could_give(stock: Mapping[str, Stock], resource: Resource, amount: int) -> bool:
    held = stock.get(resource.resource_class)
    return held is not None and held.admits(amount)
