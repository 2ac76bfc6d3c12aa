"""What a plan sets out to mend."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from nova_holistic.offline.cloud import Server
from nova_holistic.policy import algebra
from nova_holistic.policy.algebra import Linear, Unknown
from nova_holistic.policy.judge import Row, Standing
from nova_holistic.policy.linearising import Lineariser
from nova_holistic.policy.world import Arrival
from nova_holistic.rebalance.bonds import Bond
from nova_holistic.rebalance.scene import Scene
from nova_holistic.rebalance.uplinks import Overload

#: Among so few servers, it is not worth finding out which have a say in a row.
_FEW = 30
_MOST_SIFTED = 2000


@dataclass(frozen=True)
class Drain:
    row: int


Trouble = Drain | Row | Bond | Overload


def troubles_in(
    scene: Scene, drained: Collection[int], rows: Sequence[Standing]
) -> list[Trouble]:
    """The gravest first. A row that rests on a missing reading is none."""
    certain = [each.row for each in rows if each.is_certain]
    return [
        *(Drain(row) for row in drained if scene.residents[row]),
        *(row for row in certain if row.is_error),
        *(bond for bond in scene.bonds if scene.excess(bond)),
        *map(Overload, scene.uplinks.overloads(scene.uplinks.load)),
        *sorted((r for r in certain if not r.is_error), key=lambda row: -row.weight),
    ]


def stands(scene: Scene, trouble: Trouble) -> bool:
    if isinstance(trouble, Drain):
        return bool(scene.residents[trouble.row])
    if isinstance(trouble, Bond):
        return scene.excess(trouble) > 0
    if isinstance(trouble, Overload):
        return scene.uplinks.excess(trouble.rack) > 0
    return bool(scene.judge().certain([trouble]))


def culprits(scene: Scene, trouble: Trouble) -> list[Server]:
    """The servers whose moves may mend it, the likeliest first."""
    if isinstance(trouble, Drain):
        return list(scene.residents[trouble.row])
    if isinstance(trouble, Bond):
        servers, counts = trouble.servers, scene.counts(trouble.servers, trouble.level)
        sign = 1 if scene.gatherings(servers[0]) else -1
        return sorted(
            servers,
            key=lambda s: (
                sign * counts[scene.hosts[scene.row[s]].domain(trouble.level)]
            ),
        )
    if isinstance(trouble, Overload):
        return scene.uplinks.culprits(trouble.rack)
    residents = scene.judge().grounds(trouble).residents
    covers = trouble.verdict.policy.scope.covers
    found = [scene.facts.servers[r.server.id] for r in residents if covers(r.server)]
    if _FEW < len(found) <= _MOST_SIFTED:
        found = list(_with_a_say(scene, trouble, found))
    # It is the smaller party that should give way, and by whole hosts.
    projects, hosts = Counter(s.project for s in found), Counter(s.host for s in found)
    return sorted(found, key=lambda s: (projects[s.project], hosts[s.host], s.host))


def _with_a_say(scene: Scene, row: Row, servers: Sequence[Server]) -> Iterator[Server]:
    """Those whose leaving could change the row."""
    leavings = [
        Arrival(scene.facts.profile(each), "", algebra.unknown("x", 1, each))
        for each in servers
    ]
    lineariser = Lineariser()
    effects = scene.judge().effects(leavings, row.is_error)
    stated = [lineariser.state(each.after) for each in effects if each.row == row]
    mentioned = {
        unknown.handle
        for each in (*stated, *lineariser.rows)
        if isinstance(each, Linear)
        for unknown in each.terms
        if isinstance(unknown, Unknown)
    }
    return (server for server in servers if server in mentioned)
