"""Counting what the scheduler did, to show that the tests reached our solver."""

import functools
from collections import Counter, defaultdict

from nova.scheduler.manager import SchedulerManager

from nova_holistic.scheduler.manager import HolisticManager
from nova_holistic.solver.solver import Solver

OUTCOMES = ("passed", "xfailed", "skipped", "failed")
#: Calls of our ``select_destinations``, of our solver, and of Nova's ``_schedule``.
CALLS = ("requests", "solved", "by Nova")


class Tally:
    def __init__(self):
        self.modules = defaultdict(Counter)
        self.current = Counter()

    def watch(self):
        self._count(HolisticManager, "select_destinations", "requests")
        self._count(Solver, "solve", "solved")
        self._count(SchedulerManager, "_schedule", "by Nova")

    def _count(self, owner, name, column):
        method = getattr(owner, name)

        @functools.wraps(method)
        def counted(*args, **kwargs):
            self.current[column] += 1
            return method(*args, **kwargs)

        setattr(owner, name, counted)

    @property
    def total(self):
        return sum(self.modules.values(), Counter())

    def table(self):
        columns = (*OUTCOMES, *CALLS)
        yield " " * 34 + "".join(f"{column:>9}" for column in columns)
        for name, counts in [*self.modules.items(), ("total", self.total)]:
            yield f"{name:34}" + "".join(f"{counts[column]:9}" for column in columns)
