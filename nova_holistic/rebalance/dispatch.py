"""Carrying out one plan, with those of its moves at once that cannot interfere."""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from nova_holistic.live.service import CloudError
from nova_holistic.rebalance.migrations import (
    POLL_SECONDS,
    Failure,
    Migrations,
    Surprise,
)
from nova_holistic.rebalance.plan import Move

#: Moves further down the plan than this do not overtake.
_WINDOW = 200


class MigrationLimits(NamedTuple):
    at_once: int = 2
    per_host: int = 1
    move_timeout: float = 3600


class MoveResult(NamedTuple):
    move: Move
    #: None if it was made.
    error: Surprise | None = None


def _interfere(earlier: Move, later: Move) -> bool:
    return (
        earlier.is_exclusive
        or later.is_exclusive
        or earlier.source == later.destination
        or earlier.destination == later.source
        or not earlier.ties.isdisjoint(later.ties)
    )


def next_move(
    waiting: Sequence[Move], running: Collection[Move], limits: MigrationLimits
) -> Move | None:
    if len(running) >= limits.at_once:
        return None
    busy = [host for move in running for host in (move.source, move.destination)]
    for nth, move in enumerate(waiting[:_WINDOW]):
        has_turn = (
            max(map(busy.count, (move.source, move.destination))) < limits.per_host
        )
        if has_turn and not any(
            _interfere(e, move) for e in (*running, *waiting[:nth])
        ):
            return move
    return None


def dispatch(
    moves: Sequence[Move],
    migrations: Migrations,
    limits: MigrationLimits,
    known: Collection[str] | None,
    may_go_on: Callable[[], bool],
) -> Iterator[MoveResult]:
    """After a mishap it starts no more, and sees out those that are running."""
    waiting, running = list(moves), dict[Move, float]()
    while waiting or running:
        while move := next_move(waiting, running, limits):
            if not may_go_on():
                waiting.clear()
                break
            waiting.remove(move)
            try:
                migrations.check(move, known)
                migrations.start(move)
                running[move] = time.monotonic() + limits.move_timeout
            except (Surprise, CloudError) as error:
                waiting.clear()
                yield MoveResult(move, _as_move_error(error))
        time.sleep(POLL_SECONDS * bool(running))
        for move, deadline in list(running.items()):
            try:
                if not _is_done(migrations, move):
                    if time.monotonic() < deadline:
                        continue
                    raise Failure("it is taking too long, and is left to Nova")
                outcome = MoveResult(move)
            except Surprise as error:
                waiting.clear()
                outcome = MoveResult(move, error)
            del running[move]
            yield outcome


def _as_move_error(error: Surprise | CloudError) -> Surprise:
    if isinstance(error, Surprise):
        return error
    # No new plan will mend a lack of rights.
    if error.is_denial:
        raise error
    return Surprise(str(error))


def _is_done(migrations: Migrations, move: Move) -> bool:
    """The move goes on while an API is away."""
    try:
        return migrations.is_done(move)
    except CloudError:
        return False
