"""Running the rebalancer, once or for ever."""

import argparse
import contextlib
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from nova_holistic.cli import output, plans
from nova_holistic.cli.policies import Inputs
from nova_holistic.model.errors import InputError
from nova_holistic.policy.policy_set import PolicySet
from nova_holistic.rebalance import planner
from nova_holistic.rebalance.failures import Setbacks
from nova_holistic.rebalance.plan import PlanOptions
from nova_holistic.snapshot.state import SnapshotState

_COOL_DOWN = 3600


def once(
    arguments: argparse.Namespace,
    inputs: Inputs,
    is_leader: Callable[[], bool] = lambda: True,
    setbacks: Setbacks | None = None,
) -> bool:
    """Whether nothing is left to mend."""
    options = partial(
        PlanOptions,
        drain=arguments.drain,
        consolidate=arguments.consolidate,
        keep_zone=arguments.keep_zone
        or not inputs.settings.get("cross_az_attach", True),
        max_moves=arguments.max_moves,
        time_limit=arguments.time_limit,
    )
    is_json = arguments.format == "json"
    if inputs.connection:
        from nova_holistic.live import cells
        from nova_holistic.rebalance.applying import Application
        from nova_holistic.rebalance.dispatch import MigrationLimits
        from nova_holistic.rebalance.forecast import Forecast
        from nova_holistic.rebalance.migrations import Migrations
        from nova_holistic.rebalance.vetting import VettedPlanner

        # Or each of the lists below might wait for that cell in turn.
        cells.check(inputs.connection.compute, inputs.settings.get("cells", {}))
        migrations, rest = Migrations(inputs.connection), arguments.cool_down
        rest = _COOL_DOWN * bool(arguments.watch) if rest is None else rest
        options = partial(
            options,
            cooling_down=migrations.lately_moved(rest),
            cools_down_after_move=bool(rest),
        )
        if arguments.apply:
            limits = MigrationLimits(
                arguments.concurrency, arguments.per_host, arguments.move_timeout
            )
            setbacks = setbacks or Setbacks()
            run = Application(
                migrations,
                inputs.cloud,
                inputs.policy_set,
                options(),
                limits,
                setbacks,
            )
            plan = run.run(partial(plans.follow, is_json=is_json), is_leader)
            plans.conclude(plan, run.outcomes, run.is_complete, is_json)
            return run.is_complete and not plan.unmended
        forecast = Forecast(inputs.connection.compute)
        vetted = VettedPlanner(forecast.refusal, inputs.policy_set, Setbacks())
        plan = vetted.plan(inputs.cloud(), options())
        if forecast.unchecked:
            output.warn(
                "you may not list the shares of every server, so this plan may have "
                "a server that Nova will not move"
            )
    else:
        plan = planner.plan(inputs.cloud(), inputs.policy_set, options())
    plans.show(plan, is_json)
    if plan.moves and inputs.connection and not is_json:
        print("Nothing has been changed. To make these moves, add --apply.")
    return not plan.unmended


def watch(arguments: argparse.Namespace) -> None:
    """Wrong input ends it at the start. Later, an error costs only that round."""
    from nova_holistic.rebalance.leadership import Leadership

    inputs = Inputs(arguments)
    policy_set, role, setbacks = inputs.policy_set, None, Setbacks()
    if arguments.drain:
        state = SnapshotState(inputs.cloud(meters=()))
        for level, name in arguments.drain:
            state.nodes_in(level, name)
    folder = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
    url = arguments.coordination_url or os.environ.get(
        "NOVA_HOLISTIC_COORDINATION_URL", (folder / "nova-holistic").as_uri()
    )
    with (
        contextlib.closing(Leadership(url)) as leadership,
        contextlib.suppress(KeyboardInterrupt),
    ):
        while True:
            # One that only prints must not keep another from acting.
            leads = not arguments.apply or leadership.seek()
            if role != (role := "Watching" if leads else "Standing by for the leader"):
                print(f"{role}.", file=sys.stderr)
            if leads:
                policy_set = _round(arguments, policy_set, leadership.is_held, setbacks)
            sys.stdout.flush()
            time.sleep(arguments.watch)


def _round(
    arguments: argparse.Namespace,
    policy_set: PolicySet,
    is_leader: Callable[[], bool],
    setbacks: Setbacks,
) -> PolicySet:
    """Returns the last good policies."""
    from nova_holistic.live.service import CloudError

    inputs = Inputs(arguments)
    try:
        try:
            policy_set = inputs.policy_set
        except CloudError:
            raise
        except InputError as error:
            output.warn(f"keeping the earlier policies: {error}")
            inputs.policy_set = policy_set
        once(arguments, inputs, is_leader, setbacks)
    except InputError as error:
        output.warn(f"skipping this round: {error}")
    return policy_set
