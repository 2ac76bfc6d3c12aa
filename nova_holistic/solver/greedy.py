"""The fallback when the solver fails: one server at a time, every step checked."""

from collections import Counter
from collections.abc import Collection, Sequence

from nova_holistic.model.hosts import Host
from nova_holistic.model.layout import Placement, slots_for
from nova_holistic.model.problem import Kind, Option, Request, RequestRole, Trial
from nova_holistic.solver.clock import Deadline
from nova_holistic.solver.splitting import by_whole
from nova_holistic.solver.task import Task

_MAX_ATTEMPTS = 20


def place_greedily(task: Task, levels: Sequence[str], deadline: Deadline) -> Placement:
    """A placement that breaks no rule. Requests that it leaves out might fit."""
    problem = task.problem
    ranked = {
        r.kind: task.rank(r) for r in {r.kind: r for r in problem.requests}.values()
    }
    best = Placement(problem, [], [])
    # Under affinity the first host decides the rest, so several first hosts are tried.
    tried: set[Host] = set()
    for _ in range(_MAX_ATTEMPTS):
        attempt = _Attempt(task, levels, ranked, tried, deadline)
        placement = attempt.place(problem.requests)
        if task.violation(placement):
            # A ``holistic:size`` was not met, which can be seen only at the end.
            unsized = [request for request in problem.requested if not request.size]
            placement = _Attempt(task, levels, ranked, tried, deadline).place(unsized)
        if not task.violation(placement):
            best = max(best, placement, key=_placed_count)
        if _placed_count(best) == len(problem.requested) or attempt.visited <= tried:
            break
        tried |= attempt.visited
    return best


def _placed_count(placement: Placement) -> int:
    return sum(placement.admitted(request) for request in placement.requests)


class _Attempt:
    def __init__(
        self,
        task: Task,
        levels: Sequence[str],
        ranked: dict[Kind, list[Option]],
        tried: Collection[Host],
        deadline: Deadline,
    ) -> None:
        self._task = task
        self._levels = levels
        self._ranked = ranked
        self._tried = tried
        self._deadline = deadline
        self._chosen: list[tuple[Request, Option]] = []
        self._trial: Trial = task.problem.new_trial()
        self.visited: set[Host] = set()

    def place(self, requests: Sequence[Request]) -> Placement:
        for pieces in by_whole(requests):
            before = len(self._chosen)
            if not all(map(self._add_all, pieces)):
                self._undo_to(before)
        return self._placement(self._chosen, finished=True)

    def _add_all(self, request: Request) -> bool:
        rejected: set[Option] = set()
        return all(self._add(request, rejected) for _ in range(request.count))

    def _add(self, request: Request, rejected: set[Option]) -> bool:
        # Rejected options are tried again, last: ``spread``'s cap may have risen.
        for option in sorted(self._in_order(request.kind), key=rejected.__contains__):
            if not self._deadline.left:
                break
            chosen = [*self._chosen, (request, option)]
            is_legal = not self._task.violation(self._placement(chosen, finished=False))
            if is_legal and self._trial.admit(request.kind, option):
                self._chosen = chosen
                self.visited.add(option.host)
                return True
            rejected.add(option)
        return False

    def _undo_to(self, length: int) -> None:
        if length < len(self._chosen):
            del self._chosen[length:]
            self._trial = self._task.problem.new_trial()
            for request, option in self._chosen:
                self._trial.admit(request.kind, option)

    def _in_order(self, kind: Kind) -> list[Option]:
        """Sort options by risk, then wishes, then servers on the host, then cost."""
        hosts = [option.host for _, option in self._chosen]
        on_host = Counter(host.name for host in hosts)
        wishes = []
        if kind.group:
            for level, separates in kind.group.wishes(self._levels):
                counts = Counter(host.domain(level) for host in hosts)
                counts.update(kind.group.occupancy(level).counts)
                wishes.append((level, 1 if separates else -1, counts))

        def order(option: Option) -> list[object]:
            host = option.host
            return [
                not hosts and host in self._tried,
                kind.preference.risks.get(host, 0),
                *(
                    (not host.is_labelled(level), sign * counts[host.domain(level)])
                    for level, sign, counts in wishes
                ),
                on_host[host.name] if kind.preference.decay.get(host, 0) > 0 else 0,
            ]

        return sorted(self._ranked[kind], key=order)

    def _placement(
        self, chosen: Sequence[tuple[Request, Option]], finished: bool
    ) -> Placement:
        now = slots_for(
            (r.kind, o) for r, o in chosen if r.role is RequestRole.REQUESTED
        )
        later = slots_for(
            (r.kind, o) for r, o in chosen if r.role is not RequestRole.REQUESTED
        )
        placed = {request for request, _ in chosen}
        return Placement(
            self._task.problem, now, placed, later=later, finished=finished
        )
