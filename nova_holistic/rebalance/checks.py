"""Whether one step would be accepted, and whether some moves end in harm."""

import dataclasses
from collections.abc import Iterator

from nova_holistic.model.problem import Kind, Problem, Request
from nova_holistic.model.settings import Settings
from nova_holistic.offline.cloud import Server
from nova_holistic.policy.judge import Judge, Row
from nova_holistic.policy.world import Arrival
from nova_holistic.rebalance.bonds import Bond, Numbers, counter
from nova_holistic.rebalance.scene import Scene, Targets
from nova_holistic.rebalance.uplinks import Overload
from nova_holistic.solver.solver import Solver


class Checks:
    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._solver = Solver(Settings(topology_levels=tuple(scene.atlas.cloud.levels)))

    def accepts(self, server: Server, row: int) -> bool:
        """By the scheduler's own constraints, while the source is still held."""
        scene, stock = self._scene, self._scene.stock
        if not scene.reaches(scene.row[server])[row]:
            return False
        (option,) = stock.options(server, [row])
        inventories = {each: stock.inventory(each) for each in option.uses}
        if any(inventories[each].free < n for each, n in option.uses.items()):
            return False
        for kind in self._kinds(server, Kind(options=(option,))):
            problem = Problem(
                requests=(request := Request(kind),),
                inventories=inventories,
                physical=stock.physical,
                judge=self._judge(server),
            )
            if not self._solver.violation(problem, {request: [option]}):
                return True
        return False

    def is_entangled(self, server: Server, row: int) -> bool:
        """Whether a policy's verdict on the step depends on where others are."""
        judge = self._judge(server)
        return bool(judge and judge.depends_on_others(self._arrival(server, row)))

    def harms(self, targets: Targets) -> Iterator[Bond | Overload | Row]:
        """The rules, uplinks and rows that would be newly broken, or worse."""
        scene = self._scene
        after = counter(
            lambda s, level: scene.hosts[targets.get(s, scene.row[s])].domain(level)
        )
        for bond in {
            each: None for server in targets for each in scene.bonds_of[server]
        }:
            if bond.excess(after, Numbers()) > scene.excess(bond):
                yield bond
        yield from scene.uplinks.harms(targets)
        if scene.rulebook:
            arrivals = [self._arrival(*each) for each in targets.items()]
            for judge in scene.judges:
                yield from (e.row for e in judge.effects(arrivals) if e.is_worse)

    def _arrival(self, server: Server, row: int) -> Arrival:
        return Arrival(self._scene.facts.profile(server), self._scene.nodes[row].name)

    def _judge(self, server: Server) -> Judge | None:
        scene = self._scene
        rulebook = scene.rulebook.concerning([scene.facts.profile(server)])
        if not rulebook.forbids:
            return None
        return (
            scene.judge()
            if rulebook is scene.rulebook
            else Judge(rulebook, scene.facts)
        )

    def _kinds(self, server: Server, bare: Kind) -> Iterator[Kind]:
        """As the scheduler tries it: as it is, and then as one that is stranded."""
        scene, atlas = self._scene, self._scene.atlas
        kind = dataclasses.replace(
            bare,
            project=server.project,
            bindings=(
                *atlas.bindings(server, is_boot=False),
                *scene.uplinks.bindings(server),
            ),
            source=scene.hosts[scene.row[server]],
            profile=scene.facts.profile(server),
        )
        if not server.group:
            yield kind
            return
        group = atlas.group(server.group, atlas.agreement(server.group), besides=server)
        yield dataclasses.replace(kind, group=group)
        if vacating := scene.vacating(server):
            group = dataclasses.replace(group, vacating=vacating)
            yield dataclasses.replace(kind, group=group)
