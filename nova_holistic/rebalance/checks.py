"""Whether one step would be accepted, and whether some moves end in harm."""

import dataclasses
from collections.abc import Iterator

from nova_holistic.model.problem import Kind, Problem, Request
from nova_holistic.model.settings import Settings
from nova_holistic.policy.evaluator import PolicyEvaluator, PolicyRow
from nova_holistic.policy.world import Arrival
from nova_holistic.rebalance.group_rules import Bond, Numbers, counter
from nova_holistic.rebalance.planning_state import PlanningState, Targets
from nova_holistic.rebalance.uplinks import Overload
from nova_holistic.snapshot.cloud import Server
from nova_holistic.solver.solver import Solver


class Checks:
    def __init__(self, scene: PlanningState) -> None:
        self._scene = scene
        self._solver = Solver(Settings(topology_levels=tuple(scene.state.cloud.levels)))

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
                evaluator=self._judge(server),
            )
            if not self._solver.violation(problem, {request: [option]}):
                return True
        return False

    def is_exclusive(self, server: Server, row: int) -> bool:
        """Whether a policy's verdict on the step depends on where others are."""
        evaluator = self._judge(server)
        return bool(
            evaluator and evaluator.depends_on_others(self._arrival(server, row))
        )

    def harms(self, targets: Targets) -> Iterator[Bond | Overload | PolicyRow]:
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
        if scene.policy_set:
            arrivals = [self._arrival(*each) for each in targets.items()]
            for evaluator in scene.judges:
                yield from (e.row for e in evaluator.effects(arrivals) if e.is_worse)

    def _arrival(self, server: Server, row: int) -> Arrival:
        return Arrival(self._scene.facts.profile(server), self._scene.nodes[row].name)

    def _judge(self, server: Server) -> PolicyEvaluator | None:
        scene = self._scene
        policy_set = scene.policy_set.concerning([scene.facts.profile(server)])
        if not policy_set.forbids:
            return None
        return (
            scene.evaluator()
            if policy_set is scene.policy_set
            else PolicyEvaluator(policy_set, scene.facts)
        )

    def _kinds(self, server: Server, bare: Kind) -> Iterator[Kind]:
        """As the scheduler tries it: as it is, and then as one that is stranded."""
        scene, state = self._scene, self._scene.state
        kind = dataclasses.replace(
            bare,
            project=server.project,
            bindings=(
                *state.bindings(server, is_boot=False),
                *scene.uplinks.bindings(server),
            ),
            source=scene.hosts[scene.row[server]],
            profile=scene.facts.profile(server),
        )
        if not server.group:
            yield kind
            return
        group = state.group(server.group, state.agreement(server.group), besides=server)
        yield dataclasses.replace(kind, group=group)
        if vacating := scene.vacating(server):
            group = dataclasses.replace(group, vacating=vacating)
            yield dataclasses.replace(kind, group=group)
