"""The CandidateSource for the boots and moves of a small cloud.

Its answers are those that seeing every candidate would give. For one server it still
needs neither Nova's query nor most of the hosts, if the index can foresee the weighers.
"""

import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, partial

import numpy as np
from nova.scheduler import filters
from oslo_config import cfg

from nova_holistic.constraints.oversubscription import PROPERTIES
from nova_holistic.model.hosts import HOST, Host, Inventory, Resource
from nova_holistic.model.plan import Plan
from nova_holistic.model.problem import Kind, Option
from nova_holistic.model.settings import DEFAULTS
from nova_holistic.scheduler.candidates.filtered_hosts import FilteredHosts
from nova_holistic.scheduler.candidates.host_queries import Answer
from nova_holistic.scheduler.candidates.lookup import as_candidates, estimate
from nova_holistic.scheduler.candidates.possible_nodes import PossibleNodes
from nova_holistic.scheduler.candidates.whole_query import WholeQueryCandidates
from nova_holistic.scheduler.concurrency import in_background
from nova_holistic.scheduler.index import scores
from nova_holistic.scheduler.index.host_index import HostIndex
from nova_holistic.scheduler.placement.client import ListingScope
from nova_holistic.scheduler.placement.post_claim_usage import PostClaimUsage
from nova_holistic.scheduler.placement.query import Query
from nova_holistic.scheduler.request import NovaRequest
from nova_holistic.scheduler.state.nova_state import NovaState
from nova_holistic.scheduler.worker import Worker
from nova_holistic.shortlist.arrays import HostEstimates, Integers, Levels, Mask, Vector
from nova_holistic.shortlist.rule_masks import RuleMasks
from nova_holistic.shortlist.selection import Shortlist

#: Added to scores to order equal hosts. It is far below any real difference.
_TIE_BREAK = 1e-9
#: The properties of aggregates whose effect the index cannot compute.
_UNFORESEEN = {*PROPERTIES.values(), "image_props_weight_multiplier"}


class SmallCloudCandidates(WholeQueryCandidates):
    """Tries the index first for a lone server. Only Nova's query can refuse one."""

    def __init__(
        self,
        worker: Worker,
        state: NovaState,
        requests: Sequence[NovaRequest],
        conflicts: int,
    ) -> None:
        super().__init__(worker, state, requests)
        self._request, self._conflicts = requests[0], conflicts
        self._best: _BestHosts | None = None
        #: Whether a host with room may be missing from the offers.
        self._has_left_out = False
        self._has_asked_again = False

    def _find(
        self, key: str, request: NovaRequest, filtered: FilteredHosts
    ) -> Collection[str]:
        if key != self._request.servers[0] or not self._can_foresee(filtered):
            return super()._find(key, request, filtered)
        queries = self._queries(request)
        if len(queries) == 1 and queries[0].is_flat:
            best = _BestHosts(self._worker, self._state, request, filtered, *queries)
            # If Nova's query follows, it must not wait for the same cell again.
            filtered.leave_out_cells(filtered.host_manager.index.is_hung)
            if best.is_exact:
                self._best, self._has_left_out = best, True
                return best.labels.table.hosts.by_name
        return super()._find(key, request, filtered)

    def _can_foresee(self, filtered: FilteredHosts) -> bool:
        settings, demand = self._worker.settings, self._demand
        hosts = filtered.host_manager
        return (
            len(self._requested) == 1
            and not (
                self._conflicts or demand.has_policies or demand.has_unseen_members
            )
            and set(settings.constraints) <= set(DEFAULTS.constraints)
            and scores.can_estimate_costs(settings, hosts.weighers)
            and all(map(_judges_each_host_alone, hosts.enabled_filters))
        )

    def offer(self, kind: Kind, competitors: int) -> Kind:
        if not self._best or kind.key != self._request.servers[0]:
            return super().offer(kind, competitors)
        masks = self._masks(kind, self._best.labels.domains)
        # To choose a domain, the solver must know how many servers each host can take.
        if competitors > 1 or masks.affinities:
            self._ask_again()
            return super().offer(kind, competitors)
        hosts, scale = self._best.find(masks)
        options = self._options(kind.key, hosts)
        if options == kind.options:
            return kind
        preference = self._weigh(kind.key, hosts, scale)
        return dataclasses.replace(kind, options=options, preference=preference)

    def widen(
        self, plan: Plan, kinds: Sequence[Kind], leads: Callable[[], list[str] | None]
    ) -> bool:
        if not (plan.refused and self._has_left_out):
            return False
        # Only once for lost claims, since Placement may keep offering what it refuses.
        self._has_asked_again |= not self._best
        self._ask_again()
        return True

    def exclude(self, plan: Plan) -> bool:
        """After a lost claim, a lone server goes straight on to the next best host."""
        if len(self._requested) > 1 or self._request.group:
            return False
        if self._best:
            self._ask_again()
        (option,), (filtered,) = plan.options, self.filtered.values()
        options = filtered.options.get(option.host, [])
        options[:] = [each for each in options if each.uses != option.uses]
        self._has_left_out = not self._has_asked_again
        return True

    def before_claim(
        self, options: Sequence[Option], inventories: Mapping[Resource, Inventory]
    ) -> PostClaimUsage:
        if not self._best:
            return super().before_claim(options, inventories)
        listed = self._best.generations
        return PostClaimUsage(
            self._worker.placement,
            self._context,
            options,
            inventories,
            estimated=listed,
            generations=listed,
            remembered={},
            scope=ListingScope(len(listed)),
        )

    def _masks(self, kind: Kind, levels: Levels) -> RuleMasks:
        occupancy = cache(self._project_occupancy)
        return RuleMasks(kind, 1, 0, levels, self._worker.settings, occupancy)

    def _ask_again(self) -> None:
        key = self._request.servers[0]
        self._best, self._has_left_out = None, False
        self._preferences.pop(key, None)
        self.filtered[key].clear()
        super()._find(key, self._request, self.filtered[key])


class _BestHosts:
    """Reads the best hosts for one server, and those that set the weighers' scale.

    Nova scales each weigher by the hosts that pass. So once the hosts with the extreme
    weights have passed, no other host can change the order of the best.
    """

    def __init__(
        self,
        worker: Worker,
        state: NovaState,
        request: NovaRequest,
        filtered: FilteredHosts,
        query: Query,
    ) -> None:
        index: HostIndex = worker.host_manager.index
        self._request, self._filtered, self._query = request, filtered, query
        cells = [cell.uuid for cell in filtered.cells]
        is_read = in_background(partial(index.read_all, cells))
        index.sharing.refresh(request.context)
        listed = worker.placement.providers(request.context, query.for_listing())
        is_read.result()
        #: Of the providers that Placement has room on.
        self.generations = {uuid: each.generation for uuid, each in listed.items()}
        self.labels = labels = index.labels
        self._possible = PossibleNodes(index, filtered, state, query.tree)
        self._open = np.zeros(len(labels.table), bool)
        self._open[labels.table.rows_of(listed)] = True
        self._open &= self._possible.room(labels) > 0
        self._read: dict[int, Host] = {}
        may_share = not index.sharing.classes.isdisjoint(query.amounts)
        #: False if the index lacks something that decides between the hosts.
        self.is_exact = not may_share and labels.properties.isdisjoint(_UNFORESEEN)
        self._ties = self._order_of_equals() * _TIE_BREAK

    def find(self, masks: RuleMasks) -> tuple[list[Host], scores.CloudScale | None]:
        """The hosts to offer, and the scale to weigh them on unless they are all."""
        labels, weighers = self.labels, self._filtered.host_manager.weighers
        home_cell, width = self._possible.home_cell, 1
        while _is_by_score(masks, self._open):
            score, ranges = scores.estimate(labels, weighers, self._open, home_cell)
            score += self._ties
            best = Shortlist(
                HostEstimates(self._open.astype(np.int64), score, labels.table.cells),
                masks,
                servers=1,
                width=width,
                least=cfg.CONF.filter_scheduler.host_subset_size,
            )
            extremes = scores.extremes(labels, weighers, self._open, home_cell, score)
            rows = [
                best.hosts(self._request.alternates),
                best.weighers_choice(),
                extremes,
            ]
            if self._all_pass(chosen := np.unique(np.concatenate(rows))):
                return self._hosts(chosen), scores.CloudScale(ranges, {})
            width *= 4
        self._all_pass(np.flatnonzero(self._open))
        return self._hosts(np.flatnonzero(self._open)), None

    def _all_pass(self, rows: Integers) -> bool:
        table, filtered = self.labels.table, self._filtered
        unread = [row for row in rows.tolist() if row not in self._read]
        if not (roots := [table.uuids[row] for row in unread]):
            return True
        found = as_candidates({root: self._with_room(root) for root in roots})
        passed = filtered.add(filtered.read_states(self._request.context, roots), found)
        self._read |= {table.row_of[host.node]: host for host in passed}
        self._open[unread] = [row in self._read for row in unread]
        return len(passed) == len(unread)

    def _with_room(self, root: str) -> Answer:
        """Placement has listed it, so it has room whatever Nova's row shows."""
        answer = estimate(self.labels.table, self._query, root)
        for name, amount in self._query.amounts.items():
            stock = answer.summaries[root]["resources"][name]
            stock["capacity"] = max(stock["capacity"], stock["used"] + amount)
        return answer

    def _hosts(self, rows: Integers) -> list[Host]:
        hosts = (self._read[row] for row in rows.tolist())
        return sorted(hosts, key=lambda host: (host.name, host.node))

    def _order_of_equals(self) -> Vector:
        """From 0 to 1, as the hosts would be ordered if all of them were read."""
        names = self.labels.table.names
        if cfg.CONF.filter_scheduler.shuffle_best_same_weighed_hosts:
            return np.random.default_rng().random(len(names))
        return 1 - np.argsort(np.argsort(names)) / max(1, len(names))


def _is_by_score(masks: RuleMasks, among: Mask) -> bool:
    """Whether no wish could put a host with a lower score first."""
    allowed = among & masks.allowed
    return not list(masks.must_offer()) and all(
        level == HOST and not members[domains.codes[allowed]].any()
        for level, domains, members in masks.anti_affinities
    )


def _judges_each_host_alone(host_filter: filters.BaseHostFilter) -> bool:
    return type(host_filter).filter_all is filters.BaseHostFilter.filter_all
