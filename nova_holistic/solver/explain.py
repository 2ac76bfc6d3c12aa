"""Finding which rules are to blame for a refusal."""

import contextlib
import dataclasses
from collections.abc import Collection

from nova_holistic.model.plan import Cause
from nova_holistic.solver.clock import OutOfTime
from nova_holistic.solver.search import Search
from nova_holistic.solver.task import Task


def blame(task: Task, search: Search) -> tuple[Cause, ...]:
    """A minimal set of rules that sinks a task; none if room alone is lacking.

    Each rule is dropped in turn, and stays dropped if the task fails without it.
    """

    def fails_under(causes: Collection[Cause]) -> bool:
        kept = [c for c in task.constraints if c.cause is None or c.cause in causes]
        return search.run(dataclasses.replace(task, constraints=kept)) is None

    suspects = list(dict.fromkeys(c.cause for c in task.constraints if c.cause))
    if not suspects or fails_under([]):
        return ()
    # Cut short, the set is larger than it need be, but it still sinks the task.
    with contextlib.suppress(OutOfTime):
        for suspect in reversed(suspects.copy()):
            others = [cause for cause in suspects if cause != suspect]
            if others and fails_under(others):
                suspects = others
    return tuple(suspects)
