"""Printing the rebalancer's plan, and the results of its migrations."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from nova_holistic.cli import output
from nova_holistic.model.text import plain
from nova_holistic.rebalance.mobility import ACTIVE, status_of
from nova_holistic.rebalance.plan import Method, MigrationPlan, Move
from nova_holistic.snapshot.cloud import Server

if TYPE_CHECKING:
    from nova_holistic.rebalance.dispatch import MoveResult


def server_keys(server: Server) -> dict[str, Any]:
    return {"server": server.name} | ({"id": server.id} if server.id else {})


def move_keys(move: Move) -> dict[str, Any]:
    named = server_keys(move.server) | {"from": move.source, "to": move.destination}
    optional = {"relaxed": move.relaxed, "cold": move.method is Method.COLD}
    return named | {key: value for key, value in optional.items() if value}


def _document(plan: MigrationPlan) -> dict[str, Any]:
    optional = {
        "other_problems": plan.other_problems,
        "balance": plan.evenness and plan.evenness._asdict(),
    }
    return {
        "moves": list(map(move_keys, plan.moves)),
        "mended": plan.mended,
        "unmended": [
            {key: value for key, value in each._asdict().items() if value}
            for each in plan.unmended
        ],
        "missing_readings": plan.missing_readings,
        "mending_moves": plan.mending._asdict(),
        "hosts": {"before": plan.hosts_before, **plan.hosts._asdict()},
        **{key: value for key, value in optional.items() if value},
        **output.left_out_key(plan.left_out),
    }


def print_moves(heading: str, moves: Sequence[tuple[int, Move]]) -> None:
    """Each move comes with a number, for the first column."""
    header = [heading, "Server", "From", "To"]
    rows = [[n, move.server.name, move.source, move.destination] for n, move in moves]
    if any(move.method is Method.COLD for _, move in moves):
        header.append("Migration")
        for row, (_, move) in zip(rows, moves, strict=True):
            is_restart = move.method is Method.COLD and status_of(move.server) == ACTIVE
            row.append("cold: restarts it" if is_restart else move.method.name.lower())
    if rows:
        output.print_table("Moves, in order", header, rows)


def show(plan: MigrationPlan, is_json: bool) -> None:
    if plan.missing_readings:
        output.warn(plan.missing_readings)
    if is_json:
        output.print_json(_document(plan))
        return
    print_moves("", list(enumerate(plan.moves, 1)))
    for move in plan.moves:
        if move.relaxed:
            rules = " and ".join(move.relaxed)
            print(
                plain(f"{move.server.name} breaks {rules}, as relaxed_groups allows.")
            )
    if plan.mended:
        output.print_table("Mended", ["What"], [[each] for each in plan.mended])
    if plan.unmended:
        header = ["Subject", "Problem", "Why"]
        if any(each.remedy for each in plan.unmended):
            header.append("What would help")
        rows = [each[: len(header)] for each in plan.unmended]
        output.print_table("Not mended", header, rows)
    summary = f"Moves: {len(plan.moves):,}. Not mended: {len(plan.unmended):,}."
    output.print_summary(summary, plan.left_out)
    _print_figures(plan)


def _print_figures(plan: MigrationPlan) -> None:
    if plan.other_problems:
        print(f"Other problems, which --mend would work on: {plan.other_problems:,}.")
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
    if evenness := plan.evenness:
        print(
            f"The standard deviation of the hosts' fill, by {evenness.by}: "
            f"{evenness.before:.1%} before and {evenness.after:.1%} after."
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
        if outcome.error:
            output.warn(outcome.describe())
        elif not is_json:
            print(plain(outcome.describe()), flush=True)
        yield outcome


def conclude(
    plan: MigrationPlan,
    outcomes: Sequence["MoveResult"],
    is_complete: bool,
    is_json: bool,
) -> None:
    """Print the totals of a run. ``plan`` is the last plan that it made."""
    made = [move_keys(move) for move, error in outcomes if not error]
    failed = [move_keys(move) | {"reason": str(why)} for move, why in outcomes if why]
    if not is_complete:
        output.warn("giving up before the plan is complete")
    if is_json:
        is_done = is_complete and not plan.stuck
        how = {"moves": made, "failures": failed, "complete": is_done}
        output.print_json(
            _document(plan) | how | ({} if is_complete else {"mended": []})
        )
    elif outcomes:
        print(f"Moved: {len(made):,}. Failed or skipped: {len(failed):,}.")
