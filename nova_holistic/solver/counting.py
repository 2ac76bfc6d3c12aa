"""Finding how many servers of one kind fit together."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import pulp

from nova_holistic.model.hosts import Host
from nova_holistic.model.layout import Placement, Slot
from nova_holistic.model.plan import Cause
from nova_holistic.model.problem import Problem, Request
from nova_holistic.solver.clock import Deadline
from nova_holistic.solver.convex_cost import solved
from nova_holistic.solver.engine import Engine, SolveStatus
from nova_holistic.solver.formulation import Formulation
from nova_holistic.solver.task import Task

#: Gives the problem's constraints for other requests.
TaskMaker = Callable[[Sequence[Request]], Task]


class MostServers(NamedTuple):
    by_host: Mapping[Host, int]
    #: False if the time ran out, so more may fit.
    is_proved: bool = True
    #: The rules that keep the servers from filling all the room.
    causes: Sequence[Cause] = ()


def most_servers(
    problem: Problem, make_task: TaskMaker, engine: Engine, deadline: Deadline
) -> MostServers:
    """The count of the problem's one request must be at least its hosts' room."""
    (request,) = problem.requests
    full = [
        Slot(request.kind, option, room)
        for option in request.kind.options
        if (room := problem.room(option, request.count))
    ]
    if not full or not (causes := _broken(make_task, request, full)):
        return MostServers({slot.host: slot.servers for slot in full})

    task = make_task([request])
    milp = Formulation(task.problem, task.constraints)
    # Every formula has count * admitted, which can then be any number of servers.
    milp.admitted[request].cat = pulp.LpContinuous
    milp.program.setObjective(-pulp.lpSum(slot.servers for slot in milp.model.slots))
    status = engine.run(milp.program, deadline)
    slots = []
    if status in (SolveStatus.OPTIMAL, SolveStatus.FEASIBLE):
        slots = [
            s._replace(servers=n) for s in milp.model.slots if (n := solved(s.servers))
        ]
    if slots and _broken(make_task, request, slots):
        # A plugin's rows may rely on a request being placed whole.
        slots, status = [], SolveStatus.UNKNOWN
    by_host = {slot.host: slot.servers for slot in slots}
    return MostServers(by_host, status is SolveStatus.OPTIMAL, causes)


def _broken(make_task: TaskMaker, request: Request, slots: list[Slot]) -> list[Cause]:
    """The rules that a request for just these servers would break in these slots."""
    request = dataclasses.replace(request, count=sum(slot.servers for slot in slots))
    task = make_task([request])
    placement = Placement(task.problem, slots, [request])
    return [
        each.cause or Cause(type(each).__name__)
        for each in task.constraints
        if any(each.violations(placement))
    ]
