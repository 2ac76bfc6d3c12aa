"""What a plan sets out to mend."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from nova_holistic.policy import algebra
from nova_holistic.policy.algebra import Linear, Unknown
from nova_holistic.policy.evaluator import CurrentRow, PolicyRow
from nova_holistic.policy.linearising import Lineariser
from nova_holistic.policy.world import Arrival
from nova_holistic.rebalance.group_rules import Bond
from nova_holistic.rebalance.planning_state import PlanningState
from nova_holistic.rebalance.uplinks import Overload
from nova_holistic.snapshot.cloud import Server

#: Among so few servers, it is not worth finding out which have a say in a row.
_FEW = 30
_MOST_SIFTED = 2000


@dataclass(frozen=True)
class Drain:
    row: int


Trouble = Drain | PolicyRow | Bond | Overload


def troubles_in(
    scene: PlanningState, drained: Collection[int], rows: Sequence[CurrentRow]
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


def stands(scene: PlanningState, trouble: Trouble) -> bool:
    if isinstance(trouble, Drain):
        return bool(scene.residents[trouble.row])
    if isinstance(trouble, Bond):
        return scene.excess(trouble) > 0
    if isinstance(trouble, Overload):
        return scene.uplinks.excess(trouble.rack) > 0
    return bool(scene.evaluator().certain([trouble]))


def culprits(scene: PlanningState, trouble: Trouble) -> list[Server]:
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
    residents = scene.evaluator().grounds(trouble).residents
    covers = trouble.verdict.policy.scope.covers
    found = [scene.facts.servers[r.server.id] for r in residents if covers(r.server)]
    if _FEW < len(found) <= _MOST_SIFTED:
        found = list(_with_a_say(scene, trouble, found))
    # It is the smaller party that should give way, and by whole hosts.
    projects, hosts = Counter(s.project for s in found), Counter(s.host for s in found)
    return sorted(found, key=lambda s: (projects[s.project], hosts[s.host], s.host))


def _with_a_say(
    scene: PlanningState, row: PolicyRow, servers: Sequence[Server]
) -> Iterator[Server]:
    """Those whose leaving could change the row."""
    leavings = [
        Arrival(scene.facts.profile(each), "", algebra.unknown("x", 1, each))
        for each in servers
    ]
    lineariser = Lineariser()
    effects = scene.evaluator().effects(leavings, row.is_error)
    stated = [lineariser.state(each.after) for each in effects if each.row == row]
    mentioned = {
        unknown.handle
        for each in (*stated, *lineariser.rows)
        if isinstance(each, Linear)
        for unknown in each.terms
        if isinstance(unknown, Unknown)
    }
    return (server for server in servers if server in mentioned)
