"""Plugins that hold a decision up, so that races and long solves are certain."""

import contextlib
import functools
import inspect
import os
import random
import signal
import time
from pathlib import Path

from nova.scheduler import filters, weights

from nova_holistic.decision import cycle
from nova_holistic.plugin import Constraint, Cost
from nova_holistic.solver.solver import Solver


class Rendezvous(Cost):
    """While the folder exists, no worker acts on a plan until another has made one.

    It waits after the solver returns. A wait in ``cost`` would be too early: policies
    read the cloud later than that, and could see the other worker's claim.
    """

    def __init__(self, settings):
        super().__init__(settings)
        for name in ("solve", "solve_all_or_none"):
            setattr(Solver, name, _then_meet(inspect.unwrap(getattr(Solver, name))))


def _then_meet(solve):
    @functools.wraps(solve)
    def solve_and_wait(*args, **kwargs):
        plan = solve(*args, **kwargs)
        folder = Path(os.environ["RENDEZVOUS"])
        with contextlib.suppress(FileNotFoundError):
            (folder / str(os.getpid())).touch()
            while len(list(folder.iterdir())) < 2:
                time.sleep(0.05)
        return plan

    return solve_and_wait


class Gate(Cost):
    """While the rendezvous folder exists, nobody solves."""

    def cost(self, layout):
        while Path(os.environ["RENDEZVOUS"]).exists():
            time.sleep(0.05)
        return 0


class Fatal(Constraint):
    """If the file exists, a worker that has just claimed takes it and dies."""

    def __init__(self, settings):
        super().__init__(settings)
        cycle.verify = _or_die(inspect.unwrap(cycle.verify))

    def rows(self, model):
        return ()

    def violations(self, placement):
        return ()


def _or_die(verify):
    @functools.wraps(verify)
    def die_or_verify(*args, **kwargs):
        with contextlib.suppress(FileNotFoundError):
            Path(os.environ["FATAL"]).unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        return verify(*args, **kwargs)

    return die_or_verify


class MarketSplit(Constraint):
    """Rows that keep any solver busy until its time limit."""

    def rows(self, model):
        rng = random.Random(0)
        choices = [model.binary() for _ in range(70)]
        for _ in range(8):
            shares = [rng.randrange(100) for _ in choices]
            taken = model.total(s * c for s, c in zip(shares, choices, strict=True))
            yield taken == sum(shares) // 2

    def violations(self, placement):
        return ()


class LastRackWeigher(weights.BaseHostWeigher):
    """An out-of-tree weigher, which outweighs Nova's own."""

    def weight_multiplier(self, host_state):
        return 100.0

    def _weigh_object(self, host_state, spec):
        return any(each.name == "r49" for each in host_state.aggregates)


class TellingFilter(filters.BaseHostFilter):
    """Says in the log which hosts it is shown."""

    run_filter_once_per_request = True

    def host_passes(self, host_state, spec):
        print(f"Shown {host_state.host}", flush=True)
        return True


def every_filter():
    return [*filters.all_filters(), TellingFilter]
