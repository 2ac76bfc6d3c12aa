"""Finding what chose a server's host: a rule, a wish, or the weighers.

One server is tried on a few hosts that the weighers like at least as well. Whatever
keeps it from those hosts has had a say. If nothing does, the weighers chose.
"""

from collections import Counter
from collections.abc import Collection, Iterator

from nova_holistic.model.layout import Placement, Slot
from nova_holistic.model.problem import Kind, Option
from nova_holistic.solver.task import Task

WEIGHERS = "the weighers"

#: Trying a host costs as much as checking the whole plan. This bounds slots x hosts.
_MOST_CHECKS = 16
_FEWEST_HOSTS = 2
_TOLERANCE = 1e-6


def chosen_by(
    task: Task, placement: Placement, kinds: Collection[Kind], has_looked_ahead: bool
) -> str:
    """For the operator's log, what decided the hosts of these kinds' servers."""
    if all(len({option.host for option in kind.options}) == 1 for kind in kinds):
        return "the lack of any other candidate"
    found: dict[str, None] = {}
    for other in _rivals(placement, kinds):
        broken = [each for each in task.constraints if any(each.violations(other))]
        if broken:
            # A constraint with no cause stands for room, which leaves no choice.
            if all(each.cause for each in broken):
                found |= {f"a rule ({c.cause.rule})": None for c in broken if c.cause}
        elif wish := task.wish_lost(other, placement):
            found[f"a wish ({wish})"] = None
        elif has_looked_ahead and task.cost(other) < task.cost(placement) - _TOLERANCE:
            found["a wish (room for the members yet to come)"] = None
    return " and ".join(sorted(found)) or WEIGHERS


def _rivals(placement: Placement, kinds: Collection[Kind]) -> Iterator[Placement]:
    """The placement with its worst-scored server on a host that scores no less."""
    taken = Counter(placement.by_host())
    most = max(_FEWEST_HOSTS, _MOST_CHECKS // len(placement.slots))

    def score(kind: Kind, option: Option, earlier: int) -> float:
        return kind.preference.score(option.host, taken[option.host] + earlier)

    worst = min(placement.slots_of(kinds), key=lambda s: score(s.kind, s.option, -1))
    kind, floor = worst.kind, score(worst.kind, worst.option, -1) - _TOLERANCE
    options = [
        option
        for option in kind.options
        if option.host != worst.host
        and score(kind, option, 0) >= floor
        and placement.problem.room(option, 1)
    ]
    options.sort(key=lambda option: -score(kind, option, 0))
    for option in options[:most]:
        counts = Counter({slot[:2]: slot.servers for slot in placement.slots})
        counts.update({worst[:2]: -1, (kind, option): 1})
        slots = [Slot(*key, servers) for key, servers in (+counts).items()]
        yield Placement(placement.problem, slots, placement.placed)
