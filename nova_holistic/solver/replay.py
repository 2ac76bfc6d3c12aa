"""Running a placement through Nova's filters, and excluding what they refuse."""

from collections import Counter
from collections.abc import Iterator, Mapping

from nova_holistic.model.hosts import Host
from nova_holistic.model.layout import Amount, Layout, Placement
from nova_holistic.model.plugins import Constraint, Model, Row
from nova_holistic.model.problem import Kind, Option, Problem
from nova_holistic.solver.clock import Deadline

#: How many servers of a kind take an option, or a host by whichever option.
Load = Mapping[tuple[Kind, Option | Host], int]


def rejected_loads(placement: Placement) -> list[Load]:
    """For each host that refuses a server, its load up to and including that one."""
    problem = placement.problem
    trial = problem.new_trial()
    taken: dict[Host, list[tuple[Kind, Option]]] = {}
    refusing: dict[Host, Load] = {}
    for kind, option, servers in placement.eventual.slots:
        host = option.host
        for _ in range(servers):
            if host in refusing:
                break
            taken.setdefault(host, []).append((kind, option))
            if trial.admit(kind, option):
                continue
            # If no option works, record the load against the host. Otherwise its limit
            # would be learnt again for each mix of options.
            others = (o for o in kind.options if o.host == host and o is not option)
            is_full = not any(trial.admit(kind, other) for other in others)
            refusing[host] = Counter(
                (k, host if is_full else o) for k, o in taken[host]
            )
    return list(refusing.values())


class RefusedLoads(Constraint):
    """No host gets a load that it has refused, nor more than such a load.

    For each load c: x[k, o] < c[k, o] for at least one (k, o) in it.
    """

    cause = None

    def __init__(self) -> None:
        self._loads: list[Load] = []
        self._rejections: Counter[tuple[Kind, int]] = Counter()

    def learn(self, problem: Problem, loads: list[Load], deadline: Deadline) -> None:
        self._loads += loads
        for kind, servers in dict.fromkeys(
            (kind, sum(load.values())) for load in loads for kind, _ in load
        ):
            self._rejections[kind, servers] += 1
            # Two such refusals suggest a general limit, such as a cap on instances.
            # Asking every host now is cheaper than one solve for each.
            if self._rejections[kind, servers] == 2:
                self._try_every_host(problem, kind, servers, deadline)

    def _try_every_host(
        self, problem: Problem, kind: Kind, servers: int, deadline: Deadline
    ) -> None:
        trial = problem.new_trial()
        by_host: dict[Host, list[Option]] = {}
        for option in kind.options:
            by_host.setdefault(option.host, []).append(option)
        for host, options in by_host.items():
            deadline.check()
            room = sum(problem.room(option, servers) for option in options)
            for nth in range(1, min(room, servers) + 1):
                if not any(trial.admit(kind, option) for option in options):
                    self._loads.append({(kind, host): nth})
                    break

    def rows(self, model: Model) -> Iterator[Row]:
        for load in self._applicable(model):
            if len(load) == 1:
                yield load[0][0] <= load[0][1] - 1
                continue
            reached = [model.binary() for _ in load]
            for (servers, refused), flag in zip(load, reached, strict=True):
                yield servers <= refused - 1 + model.most(servers) * flag
            yield model.total(reached) <= len(load) - 1

    def violations(self, placement: Placement) -> Iterator[str]:
        for load in self._applicable(placement):
            if all(servers >= refused for servers, refused in load):
                yield "a host gets servers that its filters refuse"

    def _applicable(self, layout: Layout) -> Iterator[list[tuple[Amount, int]]]:
        if not self._loads:
            return
        counts: Load = layout.tally(
            ((slot.kind, place), slot.servers)
            for slot in layout.slots
            for place in (slot.option, slot.host)
        )
        for load in self._loads:
            if load.keys() <= counts.keys():
                yield [(counts[key], refused) for key, refused in load.items()]
