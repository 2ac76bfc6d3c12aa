"""Running the rebalancer, once or for ever."""

import argparse
import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from nova_holistic.capacity import new_servers
from nova_holistic.cli import migration_options, output, plans, shadow_mode
from nova_holistic.cli.command_inputs import Inputs
from nova_holistic.cli.progress import ProgressLog
from nova_holistic.model.errors import InputError
from nova_holistic.policy.policy_set import PolicySet
from nova_holistic.rebalance import planner, refusal_prediction
from nova_holistic.rebalance.choices import Balance, Cold
from nova_holistic.rebalance.failures import FailureHistory
from nova_holistic.rebalance.local_state import state_directory
from nova_holistic.rebalance.plan import MigrationPlan, PlanOptions
from nova_holistic.snapshot.cloud import Cloud
from nova_holistic.snapshot.state import SnapshotState

if TYPE_CHECKING:
    from nova_holistic.live.connection import Connection
    from nova_holistic.rebalance.dispatch import MoveResult

#: Seconds, by default, under ``--watch``.
_COOL_DOWN = 3600


def once(
    arguments: argparse.Namespace,
    inputs: Inputs,
    is_leader: Callable[[], bool] = lambda: True,
    history: FailureHistory | None = None,
) -> bool:
    """Plans, and with ``--apply`` migrates. Returns whether nothing is left to mend."""
    if arguments.apply:
        shadow_mode.check_may_migrate(inputs)
    options, is_json = _options(arguments), arguments.format == "json"
    meters = set(inputs.policy_set.needs.meters)
    if options.balance and options.balance.meter:
        meters.add(options.balance.meter)
    read = partial(inputs.cloud, sorted(meters))
    if not (connection := inputs.connection):
        cloud = read()
        options = replace(options, refusals=refusal_prediction.refusals_in(cloud))
        plan = planner.plan(cloud.copy(), inputs.policy_set, options)
        _draw(arguments, cloud, plan)
        plans.show(plan, is_json)
        return not plan.unmended

    from nova_holistic.live import cells
    from nova_holistic.rebalance.applying import PlanRunner
    from nova_holistic.rebalance.confirmed_plans import RefusalFinder
    from nova_holistic.rebalance.migrations import Migrations

    # Otherwise each of the lists below would wait for a cell that is down.
    cells.check(connection.compute, inputs.settings.get("cells", {}))
    migrations, cool_down = Migrations(connection), arguments.cool_down
    if cool_down is None:
        cool_down = _COOL_DOWN if arguments.watch else 0
    options = replace(
        options,
        cooling_down=migrations.lately_moved(cool_down),
        cools_down_after_move=bool(cool_down),
    )
    if not arguments.apply:
        plan = _preview(connection, cloud := read(), inputs.policy_set, options)
        _draw(arguments, cloud, plan)
        plans.show(plan, is_json)
        if plan.moves and not is_json:
            print("Nothing has been changed. To make these moves, add --apply.")
        return not plan.unmended

    def report(
        cloud: Cloud, plan: MigrationPlan, results: Iterator["MoveResult"]
    ) -> Iterator["MoveResult"]:
        if not runner.results:
            _draw(arguments, cloud, plan)
        return plans.follow(plan, results, is_json)

    finder = RefusalFinder(migrations.refusal, history or FailureHistory())
    limits = migration_options.limits(arguments)
    runner = PlanRunner(migrations, read, inputs.policy_set, options, limits, finder)
    plan = runner.run(report, is_leader)
    plans.conclude(plan, runner.results, runner.is_complete, is_json)
    return runner.is_complete and not plan.unmended


def _options(arguments: argparse.Namespace) -> PlanOptions:
    goals = ("drain", "restore_wishes", "balance", "make_room", "survive")
    has_goal = any(getattr(arguments, each) for each in goals)
    return PlanOptions(
        drain=arguments.drain,
        mend=arguments.mend or not has_goal,
        restore_wishes=arguments.restore_wishes,
        consolidate=arguments.consolidate,
        balance=arguments.balance and Balance(arguments.balance),
        balance_gap=arguments.balance_gap,
        make_room=arguments.make_room,
        survive=arguments.survive,
        cold=Cold(arguments.cold or (Cold.STOPPED if has_goal else Cold.NEVER)),
        keep_zone=arguments.keep_zone,
        max_moves=arguments.max_moves,
        time_limit=arguments.time_limit,
        progress=ProgressLog().now_and_then,
    )


def _preview(
    connection: "Connection", cloud: Cloud, policy_set: PolicySet, options: PlanOptions
) -> MigrationPlan:
    """Plans for a live cloud without sending Nova any action."""
    from nova_holistic.rebalance.confirmed_plans import RefusalFinder, confirmed_plan
    from nova_holistic.rebalance.dry_runs import MoveDryRuns

    predictor = refusal_prediction.RefusalPredictor(connection.compute)
    finder = RefusalFinder(predictor.refusal, FailureHistory())
    dry_runs = MoveDryRuns(connection.holistic, cloud)
    plan = confirmed_plan(cloud, policy_set, options, finder, dry_runs)
    return replace(plan, left_out=[*plan.left_out, *predictor.omissions])


def _draw(arguments: argparse.Namespace, cloud: Cloud, plan: MigrationPlan) -> None:
    if arguments.html:
        from nova_holistic.pages import plan_page

        output.write(
            arguments.html, plan_page.of_rebalancing(cloud, plan, arguments.drain)
        )


def watch(arguments: argparse.Namespace) -> None:
    """Repeats for ever. Bad input ends it at the start; a later error skips a round."""
    from nova_holistic.rebalance.leadership import Leadership

    inputs = Inputs(arguments)
    policy_set, role, history = inputs.policy_set, None, FailureHistory()
    if arguments.apply:
        shadow_mode.check_may_migrate(inputs)
    if arguments.drain or arguments.survive or arguments.make_room:
        _check_names(arguments, inputs.cloud_to_inspect(meters=()))
    url = arguments.coordination_url or os.environ.get(
        "NOVA_HOLISTIC_COORDINATION_URL", state_directory().as_uri()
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


def _check_names(arguments: argparse.Namespace, cloud: Cloud) -> None:
    state = SnapshotState(cloud)
    state.rows_in(arguments.drain)
    if arguments.survive:
        state.level(arguments.survive)
    if arguments.make_room:
        new_servers.flavors_named(cloud, arguments.make_room[:1])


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
