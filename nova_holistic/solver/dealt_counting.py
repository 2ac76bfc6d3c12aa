"""How many more members fit, if each is dealt to its group's smallest partition.

The group cannot grow once that partition is out of room, whatever the others have left.
"""

from collections import Counter, defaultdict
from dataclasses import replace

import pulp

from nova_holistic.model import partitions
from nova_holistic.model.plan import Cause
from nova_holistic.model.problem import Kind, Option, Problem, Request
from nova_holistic.model.rules import PARTITIONS, hint_name, partition_count
from nova_holistic.solver.clock import Deadline
from nova_holistic.solver.convex_cost import solved
from nova_holistic.solver.counting import MostServers
from nova_holistic.solver.engine import Engine, SolveStatus
from nova_holistic.solver.formulation import Formulation
from nova_holistic.solver.solver import Solver


def most_dealt(solver: Solver, problem: Problem, seconds: float) -> MostServers:
    """As ``Solver.most_servers``. The kind's key is that of a server yet to boot.

    Partition p has s[p] members and gets a[p] more. For some size L, each ends with at
    least L, and none that grows ends with more than L + 1.
    """
    deadline = Deadline(seconds)
    (request,) = problem.requests
    kind, most = request.kind, request.count
    assert kind.group
    count = partition_count(kind.group.rules) or 1
    taken = [name for key, name in kind.group.partitions.items() if key != kind.key]
    # No partition gets more than if all the room were dealt, and it won every tie.
    sizes, shares = Counter(taken), Counter(partitions.deal(taken, most, count))
    requests = {
        name: Request(replace(kind, partitions=frozenset([name])), shares[name] + 1)
        for name in dict.fromkeys([*taken, *partitions.deal(taken, count, count)])
    }
    task, _ = solver.as_placed(replace(problem, requests=(*requests.values(),)), {})
    milp = Formulation(task.problem, task.constraints)
    least = milp.variable(0, most + len(taken))
    for name, each in requests.items():
        # Every formula has count * admitted, which can then be any number of servers.
        milp.admitted[each].cat = pulp.LpContinuous
        added = pulp.lpSum(s.servers for s in milp.model.slots if s.kind is each.kind)
        grows = milp.variable(0, 1)
        milp.require(added <= each.count * grows)
        milp.require(sizes[name] + added >= least)
        milp.require(sizes[name] * grows + added <= least + 1)
    milp.program.setObjective(-pulp.lpSum(slot.servers for slot in milp.model.slots))
    status = Engine("highs").run(milp.program, deadline)

    options: dict[Kind, list[Option]] = defaultdict(list)
    if status in (SolveStatus.OPTIMAL, SolveStatus.FEASIBLE):
        for slot in milp.model.slots:
            options[slot.kind] += [slot.option] * solved(slot.servers)
    placed = {Request(each, len(its)): its for each, its in options.items() if its}
    if placed and solver.violation(replace(problem, requests=(*placed,)), placed):
        # A plugin's rows may rely on a request being placed whole.
        placed, status = {}, SolveStatus.UNKNOWN
    by_host = Counter(option.host for its in placed.values() for option in its)
    causes = []
    if by_host.total() < most:
        # With no time, this only names the rules that one partition would meet.
        causes = [*solver.most_servers(problem, 0).causes, Cause(hint_name(PARTITIONS))]
    return MostServers(by_host, status is SolveStatus.OPTIMAL, causes)
