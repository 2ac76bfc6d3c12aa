"""Searching a large cloud for the hosts to offer one kind of server."""

import copy
import time
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from oslo_config import cfg

from nova_holistic.model.hosts import Host
from nova_holistic.model.settings import Settings
from nova_holistic.scheduler.candidates.filtered_hosts import FilteredHosts
from nova_holistic.scheduler.candidates.lookup import CandidateLookup
from nova_holistic.scheduler.candidates.possible_nodes import PossibleNodes
from nova_holistic.scheduler.concurrency import in_background
from nova_holistic.scheduler.index import scores
from nova_holistic.scheduler.index.host_index import HostIndex
from nova_holistic.scheduler.index.labels import NodeAggregates
from nova_holistic.scheduler.index.table import Column
from nova_holistic.shortlist.arrays import (
    UNLIMITED,
    HostEstimates,
    Integers,
    Levels,
    Mask,
    Vector,
)
from nova_holistic.shortlist.rule_masks import RuleMasks
from nova_holistic.shortlist.selection import Shortlist, jitter
from nova_holistic.solver.clock import Deadline

_WIDENING = 8
#: How many hosts are added at first when a policy forbids those on the shortlist.
_SAMPLE = 8
#: How many ranks of the safety weighers each get a shortlist, from the safest.
_RISKS = 3
#: After so many rounds of replacing hosts that were turned down, a search is slow.
_QUICK_ROUNDS = 3
#: How many hosts are read at once. No more are read just to improve a shortlist.
_BATCH = 1000

#: Takes one kind's share from a shortlist's rows, given every row's score.
Cut = Callable[[Sequence[int], Vector], list[int]]


class SearchTarget(NamedTuple):
    masks_for: Callable[[Levels], RuleMasks]
    servers: int
    alternates: int


class HostSearch:
    """Picks hosts from the index, and has Nova read and filter each of them afresh."""

    def __init__(
        self,
        index: HostIndex,
        filtered: FilteredHosts,
        lookup: CandidateLookup,
        possible: PossibleNodes,
        settings: Settings,
        *,
        read_states: Callable[[Sequence[str]], list[Any]],
        take_turn: Callable[[], bool],
    ) -> None:
        """``take_turn`` comes before any slow step, which is left out if it says no."""
        self._index = index
        self._filtered = filtered
        self.lookup = lookup
        self._read_states = read_states
        self._possible = possible
        self._take_turn = take_turn
        self._started = time.monotonic()
        self._time_limit = settings.time_limit
        self._deadline = Deadline(self._time_limit)
        weighers = filtered.host_manager.weighers
        self._can_estimate = scores.can_estimate_costs(settings, weighers)
        self._seed = np.random.SeedSequence()
        self._width = 1
        self._is_current = False
        self._was_refused = False
        self._leads: Sequence[str] = ()
        self._sample = 0
        self._required: Collection[str] = ()
        self._is_confined = False
        #: The rows that have been looked at, with the host if it passed.
        self._seen: dict[int, Host | None] = {}
        self._offered: Collection[int] = ()
        self._ranges: scores.Ranges = {}
        self._jitter = self._scores = self._risks = np.zeros(0)
        self.is_out_of_time = False

    def hosts(self, target: SearchTarget, cut: Cut | None = None) -> list[Host]:
        """The shortlist, filled up again wherever Nova turns a host down."""

        def share(rows: list[int]) -> list[int]:
            # A share of failing hosts is worse than a place beside another member.
            is_even = not self._risks[rows].any()
            return (
                cut(rows, self._scores)
                if cut and self._can_estimate and is_even
                else rows
            )

        width, budget = self._width, len(self._seen) + _BATCH
        for nth in range(UNLIMITED):
            is_stuck = self.lookup.wants_whole or self.lookup.wants_exact
            may_go_on = not (is_stuck or nth > _QUICK_ROUNDS) or self._take_turn()
            if is_stuck and may_go_on:
                self.make_exact(target)
            rows = share(self._shortlist(target, self._width))
            if not (unread := [row for row in rows if row not in self._seen]):
                break
            has_enough = len(self._seen) > budget and any(self._seen.values())
            # A second round is always made, since one slow cell can use up the time.
            if has_enough or not may_go_on or (nth > 1 and not self._deadline.left):
                rows = share(self._shortlist(target, self._width, among_seen=True))
                break
            if not self._seen and target.servers == 1:
                self.lookup.read_ahead(self._likely(rows, 1 + target.alternates))
            if nth:
                # To ask about hosts ahead of need would waste calls.
                is_free = self.lookup.needs_no_calls
                width = min(UNLIMITED, width * 2) if is_free else self._width
                ahead = (
                    r for r in self._shortlist(target, width) if r not in self._seen
                )
                unread = list(dict.fromkeys([*unread, *ahead]))
            if self._read_and_filter(unread[:_BATCH]) and len(unread) <= _BATCH:
                break
        self._offered = rows
        return [host for row in rows if (host := self._seen[row])]

    @property
    def cloud_scale(self) -> scores.CloudScale:
        """For the latest shortlist."""
        uuids = self._index.labels.table.uuids
        nudged = {uuids[row]: float(self._jitter[row]) for row in self._offered}
        return scores.CloudScale(self._ranges, nudged)

    def widen(self, target: SearchTarget, needed: int) -> bool:
        """Look further after a refusal. False if that cannot help, or time is up."""
        if not self._was_refused:
            self._was_refused = True
            # Side by side, since each of the two makes a database scan the cloud.
            caught_up = in_background(self._catch_up)
            if not self._has_more(target, needed):
                self._check_room(target, needed)
            caught_up.result()
        elif self._is_impossible(target, needed):
            # Only a host with room can show that a rule is to blame, and the index
            # may be wrong that there is none.
            return not self._offered and self.make_exact(target, needed)
        elif not self._has_more(target, needed):
            return self.make_exact(target, needed)
        elif self._deadline.left:
            self._width = min(UNLIMITED, self._width * _WIDENING)
        else:
            self.is_out_of_time = True
            return False
        return True

    def follow(self, leads: Sequence[str]) -> None:
        """Offer the best of these hosts too, and more that are picked at random."""
        self._leads = leads
        self._sample = max(_SAMPLE, self._sample * _WIDENING)

    def require(self, hosts: Collection[str], is_confined: bool) -> None:
        """Offer these hosts, whatever their score, and if confined, no others."""
        self._required, self._is_confined = hosts, is_confined

    def estimates_for(self, labels: NodeAggregates) -> HostEstimates:
        room = self.room(labels)
        return HostEstimates(
            room, self._score(labels, room > 0, True), labels.table.cells
        )

    def risks(self, labels: NodeAggregates, among: Mask) -> Vector:
        """How far Nova's safety weighers put each node below the best of ``among``."""
        weighers = scores.safety_weighers(self._filtered.host_manager.weighers)
        score, _ = scores.estimate(labels, weighers, among, self._possible.home_cell)
        risks: Vector = np.maximum(0, score.max(where=among, initial=-np.inf) - score)
        return risks

    def widen_a_little(self, target: SearchTarget) -> bool:
        """Look a little further, so as to leave more to another kind of server."""
        if self._width >= _WIDENING**2 or not self._has_more(target, 1):
            return False
        self._width *= _WIDENING
        return True

    def spread_out(self, target: SearchTarget, crowded: Collection[Host]) -> bool:
        """Look a little further, if that is cheap and could relieve these hosts."""
        labels = self._index.labels
        masks = target.masks_for(labels.domains)
        if masks.affinities or self._is_confined or not self._deadline.left:
            return False
        # A rule that drove servers into a small domain would do so again.
        is_peer = self.room(labels) > 0
        is_peer[list(self._offered)] = False
        rows = [labels.table.row_of[host.node] for host in crowded]
        for codes in (each.codes for each in masks.shared_with_alternates):
            is_peer &= np.isin(codes, codes[rows])
        if not is_peer.any():
            return False
        unread = set(self._shortlist(target, self._width * _WIDENING)) - set(self._seen)
        is_cheap = self.lookup.needs_no_calls or self.lookup.can_afford(len(unread))
        return is_cheap and self.widen_a_little(target)

    def narrow(self) -> None:
        """Undo ``spread_out``."""
        self._width //= _WIDENING

    def make_exact(self, target: SearchTarget, needed: int = 1) -> bool:
        """Stop estimating room, and ask Placement. False if that can change nothing."""
        if not self._is_current:
            self._catch_up()
        labels, lookup = self._index.labels, self.lookup
        nodes = self._worth_checking(target, labels)
        if not lookup.wants_whole and (
            lookup.is_exact_for(nodes) or self._check_room(target, needed)
        ):
            return False
        lookup.make_exact(nodes)
        self._seen.clear()
        self._filtered.clear()
        self.restart_clock()
        return True

    def _check_room(self, target: SearchTarget, needed: int) -> bool:
        """Have Placement show where there is no room. Whether that ends the search."""
        labels = self._index.labels
        masks, possible = target.masks_for(labels.domains), self._possible.room(labels)

        def is_enough(ceilings: Integers) -> bool:
            room = np.minimum(possible, ceilings)
            # Only a host with room can show that a rule is to blame.
            has_cause = bool(self._offered) or not room.any()
            return has_cause and self._most_placeable(masks, room) < needed

        self.lookup.check_room(labels, self._worth_checking(target, labels), is_enough)
        return is_enough(self.lookup.ceilings(labels))

    def _worth_checking(self, target: SearchTarget, labels: NodeAggregates) -> Mask:
        possible = self._possible.room(labels) > 0
        allowed = possible & target.masks_for(labels.domains).allowed
        return allowed if allowed.any() else possible

    def confirm(self, hosts: Collection[Host]) -> bool:
        """Whether Placement confirms all these hosts. Those that fail are dropped."""
        failed = self.lookup.confirm({host.node for host in hosts})
        row_of = self._index.labels.table.row_of
        self._seen.update(dict.fromkeys(row_of[uuid] for uuid in failed))
        return not failed

    def restart_clock(self) -> None:
        self._deadline, self.is_out_of_time = Deadline(self._time_limit), False

    def rule_masks(self, target: SearchTarget) -> tuple[Mask, RuleMasks]:
        """The hosts that may have room, and what the rules say of each host."""
        labels = self._index.labels
        return self.room(labels) > 0, target.masks_for(labels.domains)

    def _likely(self, rows: Sequence[int], count: int) -> list[int]:
        """The first of a lone server's shortlist, and its alternates."""
        cells = self._index.labels.table.cells
        return [row for row in rows if cells[row] == cells[rows[0]]][:count]

    def _is_impossible(self, target: SearchTarget, needed: int) -> bool:
        """Whether the rules could not be met, however wrong the index is about room."""
        labels = self._index.labels
        room = np.minimum(self._possible.room(labels), self.lookup.ceilings(labels))
        return self._most_placeable(target.masks_for(labels.domains), room) < needed

    def _has_more(self, target: SearchTarget, needed: int) -> bool:
        """Whether hosts that the solver has not seen could make a difference."""
        labels = self._index.labels
        room, masks = self.room(labels), target.masks_for(labels.domains)
        if self._most_placeable(masks, room) < needed:
            return False
        room[list(self._offered)] = 0
        return bool(room[masks.allowed].any())

    def _most_placeable(self, masks: RuleMasks, room: Integers) -> int:
        return min(masks.max_placeable(room), self.lookup.most)

    def _catch_up(self) -> None:
        self._index.catch_up(
            [cell.uuid for cell in self._filtered.cells], self._started
        )
        self._is_current = True

    def _shortlist(
        self, target: SearchTarget, width: int, among_seen: bool = False
    ) -> list[int]:
        labels = self._index.labels
        room = self.room(labels)
        masks = target.masks_for(labels.domains)
        score = self._score(labels, room > 0, masks.allowed)
        if among_seen:
            room *= np.isin(np.arange(len(room)), list(self._seen))
        is_open = (room > 0) & masks.allowed
        self._risks = self.risks(labels, is_open)
        parts = []
        if self._required or self._is_confined:
            is_required = labels.table.hosts.hosts_in(self._required)
            parts.append(np.flatnonzero(is_required & (room > 0)))
            if self._is_confined:
                return list(parts[0].tolist())

        def shortlist(by: Any, length: int, among: Mask | None = None) -> Shortlist:
            return Shortlist(
                HostEstimates(
                    room if among is None else room * among, by, labels.table.cells
                ),
                masks,
                target.servers,
                width,
                length,
            )

        best = shortlist(score, cfg.CONF.filter_scheduler.host_subset_size)
        parts.append(best.hosts(target.alternates))
        # Wishes and rules choose by domain first, and may pass the safest hosts over.
        if self._risks[parts[-1]].any():
            for risk in np.unique(self._risks[is_open])[:-1][:_RISKS]:
                is_safer = self._risks <= risk
                parts.append(shortlist(score, 0, is_safer).hosts(target.alternates))
                if masks.max_placeable(room * is_safer) >= target.servers:
                    break
        if not self._can_estimate:
            # A weigher that the index cannot estimate sees as many hosts as in Nova.
            most = cfg.CONF.scheduler.max_placement_results
            parts.append(shortlist(self._random_scores(len(room)), most).hosts())
        if self._sample:
            is_suggested = labels.table.hosts.hosts_in(self._leads)
            parts.append(
                shortlist(self._random_scores(len(room)), self._sample).hosts()
            )
            parts.append(shortlist(score, self._sample, is_suggested).hosts())
        if self._was_refused:
            parts.append(best.forbidden_hosts())
        if masks.allowed_by_rule or masks.affinities or masks.anti_affinities:
            parts.append(best.weighers_choice())
        return list(dict.fromkeys(np.concatenate(parts).tolist()))

    def _score(
        self, labels: NodeAggregates, has_room: Mask, allowed: Mask | bool
    ) -> Vector:
        score, self._ranges = scores.estimate(
            labels,
            self._filtered.host_manager.weighers,
            has_room,
            self._possible.home_cell,
        )
        self._jitter = jitter(
            score, has_room & allowed, self._random_scores(len(score))
        )
        self._scores = score + self._jitter
        return self._scores

    def _random_scores(self, hosts: int) -> Vector:
        return np.random.default_rng(self._seed).random(hosts)

    def room(self, labels: NodeAggregates) -> Integers:
        room = np.minimum(self.lookup.room(labels), self._possible.room(labels))
        room[[row for row, host in self._seen.items() if not host]] = 0
        return room

    def _read_and_filter(self, rows: Sequence[int]) -> bool:
        """Read and filter some hosts. Returns whether the index was right on all."""
        table = self._index.labels.table
        before = table.columns[: Column.LEAST_DISK, rows]
        states = self._read_states([table.uuids[row] for row in rows])
        live = [
            table.row_of[state.uuid] for state in states if state.uuid in table.row_of
        ]
        candidates = self.lookup.candidates(live)
        if candidates is None:
            return False
        passed = self._filtered.add(list(map(copy.copy, states)), candidates)
        self._seen.update(dict.fromkeys(rows))
        self._seen.update({table.row_of[host.node]: host for host in passed})
        has_lost_some = len(passed) < len(rows)
        self._possible.filters_aggregates |= has_lost_some
        # After one wrong estimate, to confirm first is cheaper than to solve again.
        if (self.lookup.has_missed and not self.confirm(passed)) or has_lost_some:
            return False
        return bool((table.columns[: Column.LEAST_DISK, rows] == before).all())
