"""A problem together with the rules and costs that apply to it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from nova_holistic.model.layout import Amount, Layout, Placement, Slot
from nova_holistic.model.plan import Method
from nova_holistic.model.plugins import Constraint
from nova_holistic.model.problem import Option, Problem, Request
from nova_holistic.solver.registry import WeightedCost


@dataclass(frozen=True)
class Task:
    problem: Problem
    constraints: Sequence[Constraint]
    costs: Sequence[WeightedCost] = ()
    #: Place all of ``problem.requested`` or none, rather than as many as fit.
    all_or_none: bool = False
    #: The plan also makes other choices, so even a single server needs the MILP.
    has_choices: bool = False

    def aims(self, layout: Layout) -> Iterator[Amount]:
        """What to minimise, most important first. The last is the sum of costs."""
        yield from self.ranked_aims(layout)
        yield self.cost(layout)

    def ranked_aims(self, layout: Layout) -> Iterator[Amount]:
        if self._ranks_risk:
            yield layout.total(
                slot.kind.preference.risks.get(slot.host, 0) * slot.servers
                for slot in layout.slots
            )
        for cost in self.costs:
            yield from cost.plugin.aims(layout)

    @cached_property
    def _ranks_risk(self) -> bool:
        """Whether hosts' risks need an aim of their own, so that no wish outranks them.

        Where there is no other aim, the weighers' multipliers decide, as under Nova.
        """
        if not any(kind.preference.risks for kind in self.problem.kinds):
            return False
        nothing = Placement(self.problem, [], [])
        aims = (aim for cost in self.costs for aim in cost.plugin.aims(nothing))
        return self.has_choices or next(aims, None) is not None

    def cost(self, layout: Layout) -> Amount:
        return layout.total(c.multiplier * c.plugin.cost(layout) for c in self.costs)

    def wish_lost(self, placement: Placement, best: Placement) -> str | None:
        """The name of the first aim on which the two differ, if ``best`` wins it."""
        for plugin in (cost.plugin for cost in self.costs):
            aims = zip(plugin.named_aims(placement), plugin.aims(best), strict=True)
            for (name, reached), least in aims:
                if reached != least:
                    return name if reached > least else None
        return None

    def violation(self, placement: Placement) -> str | None:
        for constraint in self.constraints:
            for view in placement.views:
                for violation in constraint.violations(view):
                    return violation
        return None

    def alone(self, request: Request, option: Option) -> Placement:
        """One server of the request on a host, with nothing else."""
        return Placement(self.problem, [Slot(request.kind, option, 1)], [request])

    def rank(self, request: Request) -> list[Option]:
        """The options with room, best first, for one server on its own."""
        options = [o for o in request.kind.options if self.problem.room(o, 1)]
        # Aims can be costly, such as a policy's warnings, and one option needs none.
        if len(options) > 1:
            options.sort(key=lambda o: tuple(self.aims(self.alone(request, o))))
        return options


class SearchResult(NamedTuple):
    placement: Placement
    method: Method
    #: It is proved that no placement holds more of ``problem.requested``.
    is_fullest: bool = True
