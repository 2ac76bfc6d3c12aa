"""The CandidateSource of a large cloud: a shortlist of hosts from the index."""

import contextlib
import dataclasses
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from nova import exception

from nova_holistic.constraints.oversubscription import free_at, tightened_ratio
from nova_holistic.decision.ports import Demand
from nova_holistic.model.hosts import Host, Inventory, Resource
from nova_holistic.model.plan import Plan, Refusal, Verdict
from nova_holistic.model.problem import Kind, Option, Preference
from nova_holistic.scheduler.candidates.crowding import Crowding
from nova_holistic.scheduler.candidates.filtered_hosts import FilteredHosts
from nova_holistic.scheduler.candidates.host_search import HostSearch, SearchTarget
from nova_holistic.scheduler.candidates.lookup import CandidateLookup
from nova_holistic.scheduler.candidates.possible_nodes import PossibleNodes
from nova_holistic.scheduler.candidates.source import NovaCandidates
from nova_holistic.scheduler.concurrency import each
from nova_holistic.scheduler.index.host_index import HostIndex
from nova_holistic.scheduler.placement.client import ProviderInventory
from nova_holistic.scheduler.placement.post_claim_usage import PostClaimUsage
from nova_holistic.scheduler.request import NovaRequest
from nova_holistic.scheduler.state.nova_state import NovaState
from nova_holistic.scheduler.worker import Worker
from nova_holistic.shortlist.arrays import Integers, Levels, Mask
from nova_holistic.shortlist.rule_masks import RuleMasks
from nova_holistic.shortlist.shares import ShortlistShares

_PROVED = (Verdict.NO_ROOM, Verdict.RULE)
#: After so many lost claims, a decision no longer takes the index's word on room.
_MOST_CONFLICTS = 2


class _Shortlist(NamedTuple):
    #: The rules and the number of servers that it was made for.
    made_for: object
    options: tuple[Option, ...]
    preference: Preference


class IndexedCandidates(NovaCandidates):
    """Picks hosts from the index, and widens the list when the solver refuses."""

    def __init__(
        self,
        worker: Worker,
        state: NovaState,
        requests: Sequence[NovaRequest],
        conflicts: int,
        before_long_search: Callable[[], None],
    ) -> None:
        super().__init__(worker, state, requests)
        self._before_long_search = before_long_search
        self._index: HostIndex = worker.host_manager.index
        self._trusts_index = conflicts < _MOST_CONFLICTS
        self._alternates = max(each.alternates for each in requests)
        first = requests[0]
        self._waiting = first.waiting
        # An operator who moves a server must not wait for the searches of its owner.
        self._sender = first.project if first.is_boot else self._context.project_id
        worker.turns.note_request(self._sender)
        #: Holds the sender's turn, from the first slow step of a search to its end.
        self._turn: contextlib.ExitStack | None = None
        self._has_turn: bool | None = None
        self._crowding = Crowding()
        #: While set, each kind is offered only its share of a shortlist.
        self._shares: ShortlistShares | None = None
        self._host_states: dict[tuple[str, ...], dict[str, Any]] = {}
        # These three are by the key of each kind.
        self._searches: dict[str, HostSearch] = {}
        self._targets: dict[str, SearchTarget] = {}
        self._shortlists: dict[str, _Shortlist] = {}

    def begin(self, demand: Demand) -> None:
        super().begin(demand)
        settings, servers = self._worker.settings, len(self._requested)
        # No claim would check the room for members that are yet to come.
        self._trusts_index &= not demand.has_unseen_members
        has_other_rules = (
            demand.has_policies
            or demand.has_unseen_members
            or settings.max_racks_per_project
        )
        if (
            demand.kinds > 1
            and not has_other_rules
            and "wishes" in settings.costs
            and any(
                ShortlistShares.applies_to(group, servers) for group in demand.groups
            )
        ):
            self._shares = ShortlistShares(servers)

    def _find(
        self, key: str, request: NovaRequest, filtered: FilteredHosts
    ) -> Collection[str]:
        worker, context = self._worker, request.context
        if self._shares:
            filtered.weigh_no_members()
        if not (queries := self._queries(request)):
            raise exception.NoValidHost(reason="")
        lookup = CandidateLookup(
            self._index,
            worker.placement,
            context,
            queries,
            trusts_index=self._trusts_index,
        )
        self._searches[key] = HostSearch(
            self._index,
            filtered,
            lookup,
            PossibleNodes(self._index, filtered, self._state, lookup.query.tree),
            worker.settings,
            read_states=partial(self._read_states, filtered),
            take_turn=self._take_turn,
        )
        return self._index.labels.table.hosts.by_name

    @contextlib.contextmanager
    def searching(self) -> Iterator[None]:
        if self._turn:
            yield
            return
        self._has_turn = None
        try:
            with contextlib.ExitStack() as self._turn:
                yield
        finally:
            self._turn = None

    def _take_turn(self) -> bool:
        assert self._turn, "nothing would end the turn"
        if self._has_turn is None:
            self._before_long_search()
            turn = self._worker.turns.taken(self._sender, self._waiting)
            self._has_turn = self._turn.enter_context(turn)
            for search in self._searches.values():
                search.restart_clock()
        return self._has_turn

    def prepare(self, kinds: Sequence[Kind]) -> None:
        if self._shares and not self._shares.lose_little:
            self._forget_shortlists()

    def offer(self, kind: Kind, competitors: int) -> Kind:
        rules = (kind.group, kind.bindings, kind.networks, kind.partitions)
        made_for = (*rules, competitors)
        shortlist = self._shortlists.get(kind.key)
        if not shortlist or shortlist.made_for != made_for:
            if shortlist and self._shares:
                self._forget_shortlists()
            hosts = self._shortlist(kind, competitors)
            options, preference = self._options(kind.key, hosts), kind.preference
            if set(options) == set(kind.options):
                options = kind.options
            else:
                scale = self._searches[kind.key].cloud_scale
                preference = self._weigh(kind.key, hosts, scale)
            shortlist = _Shortlist(made_for, options, preference)
            self._shortlists[kind.key] = shortlist
        if kind.options is shortlist.options:
            return kind
        return dataclasses.replace(
            kind, options=shortlist.options, preference=shortlist.preference
        )

    def _shortlist(self, kind: Kind, competitors: int) -> list[Host]:
        own = len(self.filtered[kind.key].servers)

        @cache
        def masks(levels: Levels) -> RuleMasks:
            return RuleMasks(
                kind,
                competitors,
                competitors - own,
                levels,
                self._worker.settings,
                occupancy,
                has_unseen_members=self._demand.has_unseen_members,
            )

        occupancy = cache(self._project_occupancy)
        target = SearchTarget(masks, competitors, self._alternates)
        self._targets[kind.key] = target
        search, shares = self._searches[kind.key], self._shares
        with self.searching():
            return search.hosts(
                target, partial(shares.share_of, search, own) if shares else None
            )

    def _forget_shortlists(self) -> None:
        self._shares = None
        self._shortlists.clear()

    def widen(
        self, plan: Plan, kinds: Sequence[Kind], leads: Callable[[], list[str] | None]
    ) -> bool:
        if plan.refused and not self._take_turn():
            return False
        # The index knows nothing of policies, so they point to hosts themselves.
        if (hosts := leads()) is not None:
            for search in self._searches.values():
                search.follow(hosts)
        elif not self._reconsider(plan, kinds):
            return False
        self._forget_shortlists()
        return True

    def _reconsider(self, plan: Plan, kinds: Sequence[Kind]) -> bool:
        if self._shares and not self._shares.accepts(plan, self._alternates):
            return True
        if self._crowding.take_back(plan):
            return True
        searches = {k: (self._searches[k.key], self._targets[k.key]) for k in kinds}
        needs = dict(self._needs(plan))
        is_sized = any(request.size for request in plan.refused)
        widened = False
        for kind, (search, target) in searches.items() if needs else ():
            if kind in needs:
                widened |= search.widen(target, needs[kind])
            else:
                # A size may have failed for want of room for the other kinds.
                widened |= search.widen_a_little(target) or (
                    is_sized and search.make_exact(target)
                )
        if widened or self._crowding.relieve(plan, searches):
            return True
        hosts: dict[str, set[Host]] = {}
        for request, assignments in plan.placed.items():
            hosts.setdefault(request.kind.key, set()).update(
                option.host for each in assignments for option in each.in_order
            )
        # Every kind at once, so as to solve again only once.
        verdicts = [self._searches[key].confirm(each) for key, each in hosts.items()]
        return not all(verdicts)

    def qualify(self, plan: Plan) -> Plan:
        """A refusal speaks for the whole cloud only if the search came to its end."""
        refused = dict(plan.refused)
        for request, refusal in plan.refused.items():
            search = self._searches[request.kind.key]
            if self._has_turn is False:
                # With no causes, since no rule may give way without a search.
                refused[request] = Refusal(Verdict.OUT_OF_TIME)
            elif search.is_out_of_time:
                # With its causes, so that a rule which may be relaxed still is.
                refused[request] = Refusal(Verdict.OUT_OF_TIME, refusal.causes)
            elif search.lookup.found_nothing:
                refused[request] = Refusal(Verdict.NO_CANDIDATES)
        return dataclasses.replace(plan, refused=refused)

    def any_safer(
        self, kind: Kind, names: Collection[str], than: Collection[Host]
    ) -> bool:
        labels, search = self._index.labels, self._searches[kind.key]
        rows = [labels.table.row_of[host.node] for host in than]
        is_named = labels.table.hosts.hosts_in(names) & (search.room(labels) > 0)
        among = is_named.copy()
        among[rows] = True
        risks = search.risks(labels, among)
        return bool((risks[is_named] < risks[rows].max()).any())

    def restart_clocks(self) -> None:
        for search in self._searches.values():
            search.restart_clock()
        self._forget_shortlists()

    def rule_masks(self, kind: Kind, servers: int) -> tuple[Mask, RuleMasks]:
        return self._searches[kind.key].rule_masks(self._targets[kind.key])

    def room(self, kind: Kind, competitors: int) -> tuple[RuleMasks, Integers]:
        labels, target = self._index.labels, self._targets[kind.key]
        return target.masks_for(labels.domains), self._searches[kind.key].room(labels)

    def _estimated_for(self, key: str) -> Collection[str]:
        return self._searches[key].lookup.estimated

    def before_claim(
        self, options: Sequence[Option], inventories: Mapping[Resource, Inventory]
    ) -> PostClaimUsage:
        index, lookups = self._index, [s.lookup for s in self._searches.values()]
        usage = PostClaimUsage(
            self._worker.placement,
            self._context,
            options,
            inventories,
            estimated=set().union(*(each.estimated for each in lookups)),
            generations={p: n for each in lookups for p, n in each.generations.items()},
            remembered=index.listings.generations,
            scope=index.labels.scope({option.host.node for option in options}),
        )
        # The claim counts in the index at once, so the next request looks elsewhere.
        table = index.labels.table
        for option in options:
            root = option.host.node
            amounts = {
                r.resource_class: n
                for r, n in option.uses.items()
                if r.provider == root
            }
            table.take(table.row_of[root], amounts)
        return usage

    def after_conflict(self, options: Sequence[Option]) -> None:
        self._correct_index(options)

    def has_room(self, options: Sequence[Option]) -> bool:
        estimated = set().union(*map(self._estimated_for, self._searches))
        unchecked = [option for option in options if option.host.node in estimated]
        found = self._correct_index(unchecked)
        used = Counter[Resource]()
        for option in unchecked:
            used.update(option.uses)
        return all(
            _could_give(its := found[resource.provider], resource, amount)
            and used[resource] <= _free(option.host, resource, its)
            for option in unchecked
            for resource, amount in option.uses.items()
            if resource.provider in found
        )

    def _correct_index(
        self, options: Sequence[Option]
    ) -> Mapping[str, Mapping[str, ProviderInventory]]:
        """Read what the hosts really have. Returns that, by provider and class."""
        placement, table = self._worker.placement, self._index.labels.table
        roots = {option.host.node for option in options}
        found = each(partial(placement.inventories_in_use, self._context), roots)
        for root, its in found.items():
            table.correct(table.row_of[root], {c: s.inventory for c, s in its.items()})
        for option in options:
            root = option.host.node
            mine = ((r, n) for r, n in option.uses.items() if r.provider == root)
            if not all(_could_give(found[root], *use) for use in mine):
                table.differs_in_placement[table.row_of[root]] = True
        return found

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
        """Kinds share each host's state, which is slow to build."""
        states = self._host_states.setdefault(
            tuple(cell.uuid for cell in filtered.cells), {}
        )
        if unread := [uuid for uuid in uuids if uuid not in states]:
            found = filtered.read_states(self._context, unread)
            states |= dict.fromkeys(unread) | {state.uuid: state for state in found}
        return [states[uuid] for uuid in uuids if states[uuid]]


def _free(
    host: Host, resource: Resource, found: Mapping[str, ProviderInventory]
) -> int:
    held = found[resource.resource_class]
    if (ratio := tightened_ratio(host, resource)) is None:
        return held.inventory.free
    return min(held.inventory.free, free_at(ratio, held.physical, held.inventory))


def _could_give(
    found: Mapping[str, ProviderInventory], resource: Resource, amount: int
) -> bool:
    held = found.get(resource.resource_class)
    return held is not None and held.admits(amount)
