"""Choosing the servers and hosts that one model is about."""

from collections.abc import Callable, Iterable

import numpy as np

from nova_holistic.model.hosts import HOST, RACK
from nova_holistic.rebalance.freeable import FreeableRoom
from nova_holistic.rebalance.goals import Goal
from nova_holistic.rebalance.group_rules import MaxDomainsRule
from nova_holistic.rebalance.model import Choices
from nova_holistic.rebalance.planning_state import PlanningState
from nova_holistic.shortlist.arrays import Integers, Mask, Vector
from nova_holistic.snapshot.cloud import Server

# The size of a neighbourhood of width 1. Each is multiplied by the width.
_SERVERS = 30
_HOSTS = 6
#: Domains that are offered to servers which must stay together.
_DOMAINS = 2

#: In ranking hosts, a broken rule outweighs everything else.
_RULE_WEIGHT = 100


def whole_cloud(state: PlanningState, most: int) -> Choices | None:
    """Every move that others could make room for. None if there are over ``most``."""
    servers: Iterable[Server] = filter(state.mobility.can_move, state.row)
    could_take, freeable = state.inventory.has_room, None
    while (choices := _moves(state, servers, could_take, most)) is not None:
        following = FreeableRoom(state, freeable)
        if freeable and len(following.servers) == len(freeable.servers):
            break
        freeable, servers, could_take = (
            following,
            following.servers,
            following.could_take,
        )
    return choices


def _moves(
    state: PlanningState,
    servers: Iterable[Server],
    could_take: Callable[[Server], Mask],
    most: int,
) -> Choices | None:
    choices, count = {}, 0
    for server in servers:
        if (hosts := could_take(server)).any():
            choices[server] = np.flatnonzero(
                hosts & state.destinations(server)
            ).tolist()
            count += len(choices[server])
        if count > most:
            return None
    return choices


class Neighbourhoods:
    """Picks a few servers for a goal, and a few hosts for them, partly at random."""

    def __init__(self, state: PlanningState) -> None:
        self._state = state
        self._random = np.random.default_rng(0)

    def around(self, goal: Goal, width: int) -> Choices:
        """Above a width of 1, unrelated servers may move too, to make room."""
        state = self._state
        servers = self._movable(goal.servers())[: _SERVERS * width]
        servers = self._movable([*servers, *goal.companions(servers)])
        scores = self._host_scores()
        promising = state.inventory.domains(HOST).hosts_in(goal.promising_hosts())
        allowed = {server: state.destinations(server) for server in servers}
        fits = {s: mask & state.inventory.has_room(s) for s, mask in allowed.items()}
        count = -(-_HOSTS * width // max(1, len(servers)))
        offered = np.zeros(len(state.nodes), bool)
        for server in servers:
            loss = state.broken_rules(server) * _RULE_WEIGHT
            loss += state.penalties(server) * 2
            noise = self._random.random(len(offered))
            for among, order in (
                (fits[server], loss - scores),
                (fits[server] & (state.server_counts > 0), loss + noise),
                (fits[server] & promising, loss + noise),
            ):
                offered[_lowest(order, among & ~offered, count)] = True
        for rule in state.rules_of_any(servers):
            if isinstance(rule, MaxDomainsRule):
                together = {s: fits[s] for s in rule.servers if s in fits}
                domains = _DOMAINS * width + rule.number - 1
                offered |= self._shared_domains(together, rule.level, domains, scores)
        if linked := {s: fits[s] for s in servers if s in state.network.flows_of}:
            # The uplinks may force linked servers into one rack.
            offered |= self._shared_domains(linked, RACK, _DOMAINS * width, scores)
        choices = {s: np.flatnonzero(m & offered).tolist() for s, m in fits.items()}
        if width > 1 and servers:
            self._add_full_hosts(choices, allowed, scores, width)
        return choices

    def _movable(self, servers: Iterable[Server]) -> list[Server]:
        return [s for s in dict.fromkeys(servers) if self._state.mobility.can_move(s)]

    def _host_scores(self) -> Vector:
        """From 0 to 1. The least busy hosts are best; to consolidate, the fullest."""
        state = self._state
        if state.options.consolidate:
            return np.minimum(1, state.inventory.fill)
        busy = state.memory_in_use / np.maximum(1, state.inventory.allowed("MEMORY_MB"))
        scores: Vector = 1 - np.minimum(1, (busy + state.inventory.fill) / 2)
        return scores

    def _shared_domains(
        self, fits: dict[Server, Mask], level: str, count: int, scores: Vector
    ) -> Mask:
        """Enough hosts for all these servers, in each of the roomiest few domains."""
        inventory = self._state.inventory
        largest = max(fits, key=lambda server: server.resources.get("MEMORY_MB", 0))
        domains = inventory.domains(level)
        is_fit = np.any(list(fits.values()), axis=0)
        rows = np.flatnonzero(is_fit)
        slots = np.maximum(1, inventory.room(largest)[rows]).astype(int)
        room = domains.sums(rows, slots)
        offered = np.zeros(len(is_fit), bool)
        for code in _lowest(-room.astype(float), room > 0, count):
            inside = is_fit & (domains.codes == code)
            offered[_lowest(-scores, inside, len(fits) + 1)] = True
        return offered

    def _add_full_hosts(
        self, choices: Choices, allowed: dict[Server, Mask], scores: Vector, width: int
    ) -> None:
        """Offer some hosts without room too, and let the servers in the way move."""
        state = self._state
        hardest = sorted(choices, key=lambda server: len(choices[server]))[:width]
        hosts = {
            int(row)
            for server in hardest
            for row in _lowest(
                self._noisy_loss(server) - scores,
                allowed[server],
                1 + width // len(hardest),
            )
        }
        for server, rows in choices.items():
            choices[server] = sorted({*rows, *(r for r in hosts if allowed[server][r])})
        partners = [
            each for rule in state.rules_of_any(hardest) for each in rule.servers
        ]
        others = [*(s for r in hosts for s in state.residents[r]), *partners[:width]]
        sources = sorted({state.row[server] for server in hardest})
        for server in self._movable(others)[: _SERVERS * width]:
            if server not in choices:
                mask = state.destinations(server)
                fits = mask & state.inventory.has_room(server)
                spare = _lowest(self._noisy_loss(server), fits, 3).tolist()
                choices[server] = sorted({*spare, *(r for r in sources if mask[r])})

    def _noisy_loss(self, server: Server) -> Vector:
        broken = self._state.broken_rules(server)
        return broken * _RULE_WEIGHT + self._random.random(len(broken))


def _lowest(values: Vector, among: Mask, count: int) -> Integers:
    rows = np.flatnonzero(among)
    return rows[np.argsort(values[rows], kind="stable")[:count]]
