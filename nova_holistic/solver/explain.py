"""Finding which rules cause a refusal."""

import contextlib
import dataclasses
from collections.abc import Collection

from nova_holistic.model.plan import Cause, Refusal, Verdict
from nova_holistic.solver.clock import OutOfTime
from nova_holistic.solver.search import Search
from nova_holistic.solver.task import Task


def explain_refusal(task: Task, search: Search, pinned_to_zone: bool) -> Refusal:
    causes = _minimal_causes(task, search)
    return Refusal(Verdict.RULE if causes else Verdict.NO_ROOM, causes, pinned_to_zone)


def _minimal_causes(task: Task, search: Search) -> tuple[Cause, ...]:
    """A minimal set of rules under which the task fails; none if it lacks room.

    Each rule is dropped in turn, and stays dropped if the task fails without it.
    """

    def fails_under(causes: Collection[Cause]) -> bool:
        kept = [c for c in task.constraints if c.cause is None or c.cause in causes]
        return search.run(dataclasses.replace(task, constraints=kept)) is None

    needed = list(dict.fromkeys(c.cause for c in task.constraints if c.cause))
    if not needed or fails_under([]):
        return ()
    # If time runs out, the set is not minimal, but the task still fails under it.
    with contextlib.suppress(OutOfTime):
        for dropped in reversed(needed.copy()):
            others = [cause for cause in needed if cause != dropped]
            if others and fails_under(others):
                needed = others
    return tuple(needed)
