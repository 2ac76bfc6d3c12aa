"""Printing a plan of maintenance waves, and what came of it."""

from collections.abc import Collection, Sequence
from typing import Any

from nova_holistic.cli import output, plans
from nova_holistic.maintenance.plan import MaintenancePlan, PassedOver, Wave
from nova_holistic.model.text import plain, some


def _passed_over(each: PassedOver) -> dict[str, Any]:
    servers = [
        plans.server_keys(server) | {"reason": why.reason, "remedy": why.remedy}
        for server, _, why in each.servers
    ]
    return {"host": each.host, "reason": each.reason, "servers": servers}


def _document(
    plan: MaintenancePlan, waves: Sequence[Wave], finished: Collection[str]
) -> dict[str, Any]:
    return {
        "waves": [
            {"hosts": hosts, "moves": list(map(plans.move_keys, moves))}
            for hosts, moves in waves
        ],
        "blocked": list(map(_passed_over, plan.blocked)),
        "skipped": [{"host": e.host, "reason": e.reason} for e in plan.skipped],
        "finished_earlier": [host for host in plan.hosts if host in finished],
        **output.left_out_key(plan.left_out),
    }


def show(plan: MaintenancePlan, finished: Collection[str], is_json: bool) -> None:
    if is_json:
        document = _document(plan, plan.waves, finished)
        output.print_json(document | {"least_waves": plan.least_waves})
        return
    if plan.waves:
        rows = [
            (nth, f"{len(hosts):,}", some(hosts), f"{len(moves):,}")
            for nth, (hosts, moves) in enumerate(plan.waves, 1)
        ]
        output.print_table("Waves", ["", "Hosts", "Names", "Moves"], rows)
    moves = [(nth, m) for nth, wave in enumerate(plan.waves, 1) for m in wave.moves]
    plans.print_moves("Wave", moves)
    _print_passed_over(plan)
    if earlier := [host for host in plan.hosts if host in finished]:
        print(plain(f"Finished by an earlier run: {some(earlier)}."))
    output.print_summary(f"{_totals(plan.waves)} {_rest(plan)}", plan.left_out)
    if plan.least_waves < len(plan.waves):
        print(f"No plan has fewer waves than {plan.least_waves:,}.")


def announce(plan: MaintenancePlan, finished: Collection[str], is_json: bool) -> None:
    """Before a run. With JSON, standard output is kept for the result."""
    if not is_json:
        show(plan, finished, is_json)
        print(flush=True)
        return
    for host, reason, _ in plan.obstacles():
        output.warn(f"{host} cannot be emptied: {reason}")


def conclude(
    plan: MaintenancePlan,
    waves: Sequence[Wave],
    finished_earlier: Collection[str],
    failure: str | None,
    disabled: Sequence[str],
    is_json: bool,
) -> None:
    """``plan`` is the last one of the run, and ``waves`` are those carried out."""
    if failure:
        output.warn(f"stopping: {failure}. Run the same command to go on.")
    if is_json:
        is_complete = not (failure or plan.blocked)
        result = {
            "failure": failure,
            "still_disabled": disabled,
            "complete": is_complete,
        }
        output.print_json(_document(plan, waves, finished_earlier) | result)
        return
    _print_passed_over(plan)
    if disabled:
        print(plain(f"Still disabled: {some(disabled)}."))
    ending = "Stopped." if failure else "Finished."
    output.print_summary(f"{ending} {_totals(waves)} {_rest(plan)}", plan.left_out)


def _print_passed_over(plan: MaintenancePlan) -> None:
    if rows := list(plan.obstacles()):
        output.print_table(
            "Cannot be emptied", ["Host", "Why", "What would help"], rows
        )
    if plan.skipped:
        output.print_table("Left alone", ["Host", "Why"], [e[:2] for e in plan.skipped])


def _totals(waves: Sequence[Wave]) -> str:
    hosts, moves = (sum(len(wave[nth]) for wave in waves) for nth in range(2))
    return f"Waves: {len(waves):,}. Hosts: {hosts:,}. Moves: {moves:,}."


def _rest(plan: MaintenancePlan) -> str:
    return (
        f"Cannot be emptied: {len(plan.blocked):,}. Left alone: {len(plan.skipped):,}."
    )
