"""The few servers and hosts that one model is about."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from nova_holistic.model.hosts import HOST, RACK
from nova_holistic.policy.evaluator import PolicyRow
from nova_holistic.rebalance.group_rules import Bond, Cap, Gathering, Scattering
from nova_holistic.rebalance.planning_state import PlanningState
from nova_holistic.rebalance.violations import Drain, Trouble, culprits
from nova_holistic.shortlist.arrays import Integers, Mask, Vector
from nova_holistic.snapshot.cloud import Server

#: For each server that may move, the rows of the hosts that it may go to.
Choices = dict[Server, list[int]]

_MOVERS = 30
_HOSTS = 6
#: Domains that a group which must stay together is offered.
_HAVENS = 2


def whole(scene: PlanningState, most: int) -> Choices | None:
    """Every move that there is, unless there are more than so many."""
    choices, count = {}, 0
    for server in scene.row:
        if not scene.why_fixed(server):
            choices[server] = np.flatnonzero(scene.suits(server)).tolist()
            if (count := count + len(choices[server])) > most:
                return None
    return choices


class Neighbourhoods:
    def __init__(
        self, scene: PlanningState, drained: Collection[int], packs: bool
    ) -> None:
        self._scene = scene
        self._drained = drained
        self._packs = packs
        self._luck = np.random.default_rng(0)

    def around(self, trouble: Trouble, width: int) -> Choices:
        """Past a width of 1, servers that are not at fault may make room."""
        scene = self._scene
        movers = self._movable(culprits(scene, trouble))[: _MOVERS * width]
        if isinstance(trouble, Drain):
            movers = self._movable([*movers, *self._followers(movers)])
        appeal, leads = self._appeal(), self._leads(trouble)
        suits = {server: scene.suits(server) for server in movers}
        fits = {s: mask & (scene.stock.room(s) > 0) for s, mask in suits.items()}
        each = -(-_HOSTS * width // max(1, len(movers)))
        pool = np.zeros(len(scene.nodes), bool)
        for server in movers:
            loss = scene.frowns(server) * 100 + scene.drawbacks(server) * 2
            chance = self._luck.random(len(pool))
            for among, order in (
                (fits[server], loss - appeal),
                (fits[server] & (scene.population > 0), loss + chance),
                (fits[server] & leads, loss + chance),
            ):
                pool[_least(order, among & ~pool, each)] = True
        bonds = {b: None for server in movers for b in scene.gatherings(server)}
        if linked := [each for each in movers if each in scene.uplinks.flows_of]:
            # They may have to end in one rack, as if a rule said so.
            bonds[Gathering("", "", RACK, linked, 1)] = None
        for bond in bonds:
            pool |= self._havens(bond, fits, appeal, width)
        choices = {s: np.flatnonzero(mask & pool).tolist() for s, mask in fits.items()}
        if width > 1 and movers:
            self._make_way(choices, suits, appeal, width)
        return choices

    def _movable(self, servers: Iterable[Server]) -> list[Server]:
        return [s for s in dict.fromkeys(servers) if not self._scene.why_fixed(s)]

    def _followers(self, movers: Sequence[Server]) -> list[Server]:
        """Others on drained hosts that must end up with these."""
        scene = self._scene
        bound = [
            other
            for bond in {b: None for server in movers for b in scene.bonds_of[server]}
            if not isinstance(bond, Cap | Scattering)
            for other in bond.servers
        ]
        linked = scene.uplinks.partners(movers)
        return [each for each in (*bound, *linked) if scene.row[each] in self._drained]

    def _appeal(self) -> Vector:
        """From 0 to 1. The least busy hosts are best; to pack, the fullest."""
        scene = self._scene
        if self._packs:
            return np.minimum(1, scene.fill())
        busy = scene.load / np.maximum(1, scene.stock.allowed("MEMORY_MB"))
        appeal: Vector = 1 - np.minimum(1, (busy + scene.fill()) / 2)
        return appeal

    def _leads(self, trouble: Trouble) -> Mask:
        scene, names = self._scene, list[str]()
        if isinstance(trouble, PolicyRow):
            names = [
                *scene.evaluator().grounds(trouble).hosts,
                *scene.policy_set.strings,
            ]
        return scene.stock.domains(HOST).hosts_in(names)

    def _havens(
        self, bond: Bond, fits: dict[Server, Mask], appeal: Vector, width: int
    ) -> Mask:
        """Enough hosts for all the movers, in each of the roomiest few domains."""
        stock = self._scene.stock
        movers = [server for server in bond.servers if server in fits]
        largest = max(movers, key=lambda server: server.resources.get("MEMORY_MB", 0))
        domains = stock.domains(bond.level)
        is_fit = np.any([fits[server] for server in movers], axis=0)
        rows = np.flatnonzero(is_fit)
        room = domains.sums(rows, np.maximum(1, stock.room(largest)[rows]).astype(int))
        havens = np.zeros(len(is_fit), bool)
        for code in _least(
            -room.astype(float), room > 0, _HAVENS * width + bond.number - 1
        ):
            havens[
                _least(-appeal, is_fit & (domains.codes == code), len(movers) + 1)
            ] = True
        return havens

    def _make_way(
        self, choices: Choices, suits: dict[Server, Mask], appeal: Vector, width: int
    ) -> None:
        """Offer full hosts too. Their servers, and the movers' partners, may leave."""
        scene, movers = self._scene, list(choices)
        neediest = sorted(movers, key=lambda server: len(choices[server]))[:width]
        hosts = {
            int(row)
            for server in neediest
            for row in _least(
                scene.frowns(server) * 100 - appeal + self._luck.random(len(appeal)),
                suits[server],
                1 + width // len(neediest),
            )
        }
        partners = [p for s in neediest for b in scene.bonds_of[s] for p in b.servers]
        others = [
            *(s for row in hosts for s in scene.residents[row]),
            *partners[:width],
        ]
        for server in movers:
            mine = (row for row in hosts if suits[server][row])
            choices[server] = sorted({*choices[server], *mine})
        sources = sorted({scene.row[server] for server in neediest})
        for server in self._movable(others)[: _MOVERS * width]:
            if server not in choices:
                mask = scene.suits(server)
                loss = scene.frowns(server) * 100 + self._luck.random(len(mask))
                spare = _least(loss, mask & (scene.stock.room(server) > 0), 3).tolist()
                choices[server] = sorted({*spare, *(r for r in sources if mask[r])})


def _least(values: Vector, among: Mask, count: int) -> Integers:
    rows = np.flatnonzero(among)
    return rows[np.argsort(values[rows], kind="stable")[:count]]
