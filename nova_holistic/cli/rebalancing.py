"""Running the rebalancer, once or for ever."""

import argparse
import contextlib
import dataclasses
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from nova_holistic.cli import output, plans
from nova_holistic.cli.command_inputs import Inputs
from nova_holistic.model.errors import InputError
from nova_holistic.policy.policy_set import PolicySet
from nova_holistic.rebalance import planner
from nova_holistic.rebalance.failures import FailureHistory
from nova_holistic.rebalance.plan import MigrationPlan, PlanOptions
from nova_holistic.snapshot.cloud import Omission
from nova_holistic.snapshot.state import SnapshotState

if TYPE_CHECKING:
    from nova_holistic.live.connection import Connection

#: Seconds, by default, under ``--watch``.
_COOL_DOWN = 3600


def once(
    arguments: argparse.Namespace,
    inputs: Inputs,
    is_leader: Callable[[], bool] = lambda: True,
    history: FailureHistory | None = None,
) -> bool:
    """Plans, and with ``--apply`` migrates. Returns whether nothing is left to mend."""
    options = PlanOptions(
        drain=arguments.drain,
        consolidate=arguments.consolidate,
        keep_zone=arguments.keep_zone,
        max_moves=arguments.max_moves,
        time_limit=arguments.time_limit,
    )
    is_json = arguments.format == "json"
    if not (connection := inputs.connection):
        plan = planner.plan(inputs.cloud(), inputs.policy_set, options)
        plans.show(plan, is_json)
        return not plan.unmended

    from nova_holistic.live import cells
    from nova_holistic.rebalance.applying import PlanRunner
    from nova_holistic.rebalance.dispatch import MigrationLimits
    from nova_holistic.rebalance.migrations import Migrations

    # Otherwise each of the lists below would wait for a cell that is down.
    cells.check(connection.compute, inputs.settings.get("cells", {}))
    migrations, cool_down = Migrations(connection), arguments.cool_down
    if cool_down is None:
        cool_down = _COOL_DOWN if arguments.watch else 0
    options = dataclasses.replace(
        options,
        cooling_down=migrations.lately_moved(cool_down),
        cools_down_after_move=bool(cool_down),
    )
    if not arguments.apply:
        plans.show(plan := _preview(connection, inputs, options), is_json)
        if plan.moves and not is_json:
            print("Nothing has been changed. To make these moves, add --apply.")
        return not plan.unmended
    runner = PlanRunner(
        migrations,
        connection.holistic,
        inputs.cloud,
        inputs.policy_set,
        options,
        MigrationLimits(
            arguments.concurrency, arguments.per_host, arguments.move_timeout
        ),
        history or FailureHistory(),
    )
    plan = runner.run(partial(plans.follow, is_json=is_json), is_leader)
    plans.conclude(plan, runner.results, runner.is_complete, is_json)
    return runner.is_complete and not plan.unmended


def _preview(
    connection: "Connection", inputs: Inputs, options: PlanOptions
) -> MigrationPlan:
    """Plans for a live cloud without sending Nova any action."""
    from nova_holistic.rebalance.confirmed_plans import ConfirmingPlanner
    from nova_holistic.rebalance.dry_runs import MoveDryRuns
    from nova_holistic.rebalance.refusal_prediction import RefusalPredictor

    cloud, predictor = inputs.cloud(), RefusalPredictor(connection.compute)
    confirming = ConfirmingPlanner(
        predictor.refusal, inputs.policy_set, FailureHistory()
    )
    plan = confirming.plan(cloud, options, MoveDryRuns(connection.holistic, cloud))
    if not predictor.unchecked:
        return plan
    shares = Omission(
        "shares",
        "You may not list the shares of every server, so this plan may have a server "
        "that Nova will not move.",
    )
    return dataclasses.replace(plan, left_out=[*plan.left_out, shares])


def watch(arguments: argparse.Namespace) -> None:
    """Repeats for ever. Bad input ends it at the start; a later error skips a round."""
    from nova_holistic.rebalance.leadership import Leadership

    inputs = Inputs(arguments)
    policy_set, role, history = inputs.policy_set, None, FailureHistory()
    if arguments.drain:
        state = SnapshotState(inputs.cloud_to_inspect(meters=()))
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
            # A watcher that only prints must not keep another from acting.
            leads = not arguments.apply or leadership.seek()
            if role != (role := "Watching" if leads else "Standing by for the leader"):
                print(f"{role}.", file=sys.stderr)
            if leads:
                policy_set = _round(arguments, policy_set, leadership.is_held, history)
            sys.stdout.flush()
            time.sleep(arguments.watch)


def _round(
    arguments: argparse.Namespace,
    policy_set: PolicySet,
    is_leader: Callable[[], bool],
    history: FailureHistory,
) -> PolicySet:
    """Runs one round. Returns the last policies that could be loaded."""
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
        once(arguments, inputs, is_leader, history)
    except InputError as error:
        output.warn(f"skipping this round: {error}")
    return policy_set
