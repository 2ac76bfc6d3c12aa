"""Printing the rebalancer's plan, and the results of its migrations."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from nova_holistic.cli import output
from nova_holistic.model.text import plain
from nova_holistic.rebalance.plan import MigrationPlan, Move

if TYPE_CHECKING:
    from nova_holistic.rebalance.dispatch import MoveResult


def _move(move: Move) -> dict[str, Any]:
    named = {"server": move.server.name, "from": move.source, "to": move.destination}
    optional = {"id": move.server.id, "relaxed": move.relaxed}
    return named | {key: value for key, value in optional.items() if value}


def _document(plan: MigrationPlan) -> dict[str, Any]:
    return {
        "moves": list(map(_move, plan.moves)),
        "mended": plan.mended,
        "unmended": [each._asdict() for each in plan.unmended],
        "missing_readings": plan.missing_readings,
        "mending_moves": plan.mending._asdict(),
        "hosts": {"before": plan.hosts_before, **plan.hosts._asdict()},
        **output.left_out_key(plan.left_out),
    }


def show(plan: MigrationPlan, is_json: bool) -> None:
    if plan.missing_readings:
        output.warn(plan.missing_readings)
    if is_json:
        output.print_json(_document(plan))
        return
    if plan.moves:
        rows = [
            (nth, move.server.name, move.source, move.destination)
            for nth, move in enumerate(plan.moves, 1)
        ]
        output.print_table("Moves, in order", ["", "Server", "From", "To"], rows)
    for move in plan.moves:
        if move.relaxed:
            rules = " and ".join(move.relaxed)
            print(
                plain(f"{move.server.name} breaks {rules}, as relaxed_groups allows.")
            )
    if plan.mended:
        output.print_table("Mended", ["What"], [[each] for each in plan.mended])
    if plan.unmended:
        output.print_table("Not mended", ["Subject", "Problem", "Why"], plan.unmended)
    summary = f"Moves: {len(plan.moves):,}. Not mended: {len(plan.unmended):,}."
    output.print_summary(summary, plan.left_out)
    if plan.mending.gap:
        print(
            f"To mend as much takes at least {plan.mending.bound:,} moves; this plan "
            f"takes {plan.mending.reached:,}, a gap of {plan.mending.gap:.0%}."
        )
    if plan.consolidates:
        print(
            f"Hosts in use: {plan.hosts_before:,} before and {plan.hosts.reached:,} "
            f"after. At least {plan.hosts.bound:,} are needed, a gap of "
            f"{plan.hosts.gap:.0%}."
        )


def follow(
    plan: MigrationPlan, outcomes: Iterator["MoveResult"], is_json: bool
) -> Iterator["MoveResult"]:
    """Print the plan, and then each result as it passes through."""
    if not is_json:
        show(plan, is_json)
    elif plan.missing_readings:
        output.warn(plan.missing_readings)
    for outcome in output.tracked(outcomes, len(plan.moves), "Migrating"):
        move, error = outcome
        if error:
            output.warn(
                f"{move.server.name} did not move to {move.destination}: {error}"
            )
        elif not is_json:
            print(plain(f"Moved {move.server.name} to {move.destination}."), flush=True)
        yield outcome


def conclude(
    plan: MigrationPlan,
    outcomes: Sequence["MoveResult"],
    is_complete: bool,
    is_json: bool,
) -> None:
    """Print the totals of a run. ``plan`` is the last plan that it made."""
    made = [_move(move) for move, error in outcomes if not error]
    failed = [_move(move) | {"reason": str(why)} for move, why in outcomes if why]
    if not is_complete:
        output.warn("giving up before the plan is complete")
    if is_json:
        how = {"moves": made, "failures": failed, "complete": is_complete}
        output.print_json(
            _document(plan) | how | ({} if is_complete else {"mended": []})
        )
    elif outcomes:
        print(f"Moved: {len(made):,}. Failed or skipped: {len(failed):,}.")
