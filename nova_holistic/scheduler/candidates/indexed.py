"""The scouts of one briefing, and what they make of a plan."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any

from nova.scheduler.filters import affinity_filter

from nova_holistic.constraints.oversubscription import free_at, tightened_ratio
from nova_holistic.model.groups import Member, Occupancy
from nova_holistic.model.hosts import Host, Resource
from nova_holistic.model.plan import Plan, Refusal, Verdict
from nova_holistic.model.problem import Kind, Option
from nova_holistic.model.settings import DEFAULTS
from nova_holistic.scheduler.candidates.crowding import Crowding
from nova_holistic.scheduler.candidates.filtered_hosts import FilteredHosts
from nova_holistic.scheduler.candidates.host_search import HostSearch, SearchTarget
from nova_holistic.scheduler.candidates.lookup import CandidateLookup
from nova_holistic.scheduler.concurrency import each
from nova_holistic.scheduler.index.host_index import HostIndex
from nova_holistic.scheduler.index.labels import Labels
from nova_holistic.scheduler.index.scores import CloudScale
from nova_holistic.scheduler.placement.client import ProviderInventory
from nova_holistic.scheduler.placement.query import Query
from nova_holistic.scheduler.worker import Worker
from nova_holistic.shortlist.arrays import HostEstimates, Levels, Mask, Vector
from nova_holistic.shortlist.rule_masks import RuleMasks
from nova_holistic.shortlist.shares import Shares

_PROVED = (Verdict.NO_ROOM, Verdict.RULE)


class IndexedCandidates:
    def __init__(
        self,
        worker: Worker,
        index: HostIndex,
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
        self._searches: dict[FilteredHosts, HostSearch] = {}
        self._targets: dict[FilteredHosts, SearchTarget] = {}
        self._crowding = Crowding()
        #: While set, each kind is offered only its share of a shortlist.
        self.shares: Shares | None = None
        self._states: dict[tuple[str, ...], dict[str, Any]] = {}

    def enlist(
        self, filtered: FilteredHosts, context: Any, queries: Sequence[Query]
    ) -> None:
        worker = self._worker
        settings = worker.configuration.settings
        self._searches[filtered] = HostSearch(
            self.index,
            filtered,
            CandidateLookup(
                self.index,
                worker.placement,
                context,
                queries,
                trusting=self._is_trusting,
            ),
            partial(self._read_states, filtered),
            time_limit=settings.time_limit,
            foresees_costs=set(settings.costs) <= set(DEFAULTS.costs),
            only_hosts=self._beside(filtered),
        )

    def shortlist(
        self, kind: Kind, filtered: FilteredHosts, servers: int
    ) -> tuple[list[Host], CloudScale]:
        """``servers`` counts those of every kind, since they compete for the hosts."""

        @cache
        def occupancy(project: str, level: str) -> Occupancy:
            return Occupancy(self._project_servers(project), level, allow_for_undo=True)

        @cache
        def guide(levels: Levels) -> RuleMasks:
            settings = self._worker.configuration.settings
            rivals = servers - len(filtered.servers)
            return RuleMasks(kind, servers, rivals, levels, settings, occupancy)

        target = self._targets[filtered] = SearchTarget(
            guide, servers, self._alternates
        )
        search = self._searches[filtered]
        shares = self.shares
        cut = partial(shares.cut, filtered, len(filtered.servers)) if shares else None
        return search.hosts(target, cut), search.cloud_scale

    def reconsider(
        self, plan: Plan, filtered_hosts: Mapping[Kind, FilteredHosts]
    ) -> bool:
        """Whether the shortlists have changed, so that the plan must be made again."""
        if self.shares and not self.shares.vouch_for(plan, self._alternates):
            return True
        if self._crowding.take_back(plan):
            return True
        needs = dict(self._needs(plan))
        is_sized = any(request.size for request in plan.refused)
        widened = False
        for kind, filtered in filtered_hosts.items() if needs else ():
            search, target = self._searches[filtered], self._targets[filtered]
            if kind in needs:
                widened |= search.widen(target, needs[kind])
            else:
                # A size may have failed for want of room for the other kinds.
                widened |= search.make_way(target) or (
                    is_sized and search.make_exact(target)
                )
        searches = {
            k: (self._searches[s], self._targets[s]) for k, s in filtered_hosts.items()
        }
        if widened or self._crowding.relieve(plan, searches):
            return True
        hosts: dict[Kind, set[Host]] = {}
        for request, assignments in plan.placed.items():
            hosts.setdefault(request.kind, set()).update(
                option.host for a in assignments for option in (a.option, *a.alternates)
            )
        # Every kind at once, so as to solve again only once.
        verdicts = [
            self._searches[filtered_hosts[k]].confirm(each) for k, each in hosts.items()
        ]
        return not all(verdicts)

    def follow(self, leads: Sequence[str]) -> None:
        for search in self._searches.values():
            search.follow(leads)

    def steer(
        self, filtered: FilteredHosts, hosts: Collection[str], is_confined: bool
    ) -> None:
        self._searches[filtered].steer(hosts, is_confined)

    def confirm(self, filtered: FilteredHosts, hosts: Collection[Host]) -> bool:
        return self._searches[filtered].confirm(hosts)

    def outlook(self, filtered: FilteredHosts, labels: Labels) -> HostEstimates:
        return self._searches[filtered].outlook(labels)

    def risks(self, filtered: FilteredHosts, labels: Labels, among: Mask) -> Vector:
        return self._searches[filtered].risks(labels, among)

    def any_safer(
        self, filtered: FilteredHosts, names: Collection[str], than: Collection[Host]
    ) -> bool:
        labels, search = self.index.labels, self._searches[filtered]
        rows = [labels.table.row_of[host.node] for host in than]
        is_named = labels.table.hosts.hosts_in(names) & (search.room(labels) > 0)
        among = is_named.copy()
        among[rows] = True
        risks = search.risks(labels, among)
        return bool((risks[is_named] < risks[rows].max()).any())

    def qualify(self, plan: Plan, filtered_hosts: Mapping[Kind, FilteredHosts]) -> Plan:
        """A refusal speaks for the whole cloud only if the search came to its end."""
        refused = dict(plan.refused)
        for request, refusal in plan.refused.items():
            search = self._searches[filtered_hosts[request.kind]]
            if search.is_out_of_time:
                # With its causes, so that a rule which may be relaxed still is.
                refused[request] = Refusal(Verdict.OUT_OF_TIME, refusal.causes)
            elif search.lookup.found_nothing:
                refused[request] = Refusal(Verdict.NO_CANDIDATES)
        return dataclasses.replace(plan, refused=refused)

    def restart_clocks(self) -> None:
        for search in self._searches.values():
            search.restart_clock()

    def census(self, filtered: FilteredHosts) -> tuple[int, int]:
        return self._searches[filtered].census(self._targets[filtered])

    def believed_by(self, filtered: FilteredHosts) -> set[str]:
        return self._searches[filtered].lookup.believed

    @property
    def believed(self) -> set[str]:
        """The providers whose inventories were only estimated."""
        return set().union(*(s.lookup.believed for s in self._searches.values()))

    @property
    def generations(self) -> dict[str, int]:
        """Of each provider, one that it had before now."""
        return {
            provider: generation
            for search in self._searches.values()
            for provider, generation in search.lookup.generations.items()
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

    def learn(
        self, options: Sequence[Option]
    ) -> Mapping[str, Mapping[str, ProviderInventory]]:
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
        is_alone = len(plan.refused) == len(self._searches) == 1 and not plan.placed
        for request in sorted(refused, key=lambda each: -each.count):
            needed, group = placed[request.kind] + request.count, request.kind.group
            if is_alone and group and request.size:
                needed = max(needed, request.size - len(group.members))
            yield request.kind, needed

    def _read_states(self, filtered: FilteredHosts, uuids: Sequence[str]) -> list[Any]:
        """Kinds share each host's state, which is dear to build."""
        states = self._states.setdefault(
            tuple(cell.uuid for cell in filtered.cells), {}
        )
        if unread := [uuid for uuid in uuids if uuid not in states]:
            found = filtered.read_states(self._context, unread)
            states |= dict.fromkeys(unread) | {state.uuid: state for state in found}
        return [states[uuid] for uuid in uuids if states[uuid]]

    def _beside(self, filtered: FilteredHosts) -> set[str] | None:
        """The only hosts that Nova's ``same_host`` hint could accept."""
        filters = filtered.host_manager.enabled_filters
        if not any(type(each) is affinity_filter.SameHostFilter for each in filters):
            return None
        if not (targets := (filtered.spec.scheduler_hints or {}).get("same_host")):
            return None
        servers = self._worker.locator(self._context).locate(targets).values()
        ends = ((s.host, s.destination, s.evacuated_from) for s in servers)
        return {host for hosts in ends for host in hosts if host}


def _free(
    host: Host, resource: Resource, stock: Mapping[str, ProviderInventory]
) -> int:
    held = stock[resource.resource_class]
    if (ratio := tightened_ratio(host, resource)) is None:
        return held.inventory.free
    return min(held.inventory.free, free_at(ratio, held.physical, held.inventory))


def _could_give(
    stock: Mapping[str, ProviderInventory], resource: Resource, amount: int
) -> bool:
    held = stock.get(resource.resource_class)
    return held is not None and held.admits(amount)
