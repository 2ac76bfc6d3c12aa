"""Carries out one plan. Moves that cannot affect each other run at the same time."""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from nova_holistic.live.service import CloudError
from nova_holistic.rebalance.migrations import (
    POLL_SECONDS,
    Migrations,
    MoveError,
    MoveFailed,
)
from nova_holistic.rebalance.plan import Move

#: Only this many waiting moves are considered for starting ahead of their turn.
_WINDOW = 200


class MigrationLimits(NamedTuple):
    at_once: int = 2
    per_host: int = 1
    move_timeout: float = 3600
    #: Of one server group. Moves that share a hard rule never run at once.
    per_group: int = 1


class MoveResult(NamedTuple):
    move: Move
    #: None if the move was made.
    error: MoveError | None = None

    def describe(self) -> str:
        name, host = self.move.server.name, self.move.destination
        if self.error:
            return f"{name} did not move to {host}: {self.error}"
        return f"Moved {name} to {host}."


def _interfere(earlier: Move, later: Move) -> bool:
    return (
        earlier.is_tied_to(later)
        or earlier.source == later.destination
        or earlier.destination == later.source
    )


def next_move(
    waiting: Sequence[Move], running: Collection[Move], limits: MigrationLimits
) -> Move | None:
    if len(running) >= limits.at_once:
        return None
    busy = [host for move in running for host in (move.source, move.destination)]
    groups = [move.server.group for move in running if move.server.group]
    for nth, move in enumerate(waiting[:_WINDOW]):
        is_within_limit = (
            max(map(busy.count, (move.source, move.destination))) < limits.per_host
            and groups.count(move.server.group or "") < limits.per_group
        )
        if is_within_limit and not any(
            _interfere(e, move) for e in (*running, *waiting[:nth])
        ):
            return move
    return None


def dispatch(
    moves: Sequence[Move],
    migrations: Migrations,
    limits: MigrationLimits,
    check: Callable[[Move], None],
    may_go_on: Callable[[], bool],
) -> Iterator[MoveResult]:
    """Makes the moves. ``check`` raises MoveError if a move must not start.

    After an error it starts no more moves, but waits for those that are running.
    """
    waiting, running = list(moves), dict[Move, float]()
    while waiting or running:
        while move := next_move(waiting, running, limits):
            if not may_go_on():
                waiting.clear()
                break
            waiting.remove(move)
            try:
                check(move)
                migrations.start(move)
                running[move] = time.monotonic() + limits.move_timeout
            except (MoveError, CloudError) as error:
                waiting.clear()
                yield MoveResult(move, _as_move_error(error))
        if running:
            time.sleep(POLL_SECONDS)
        for move, deadline in list(running.items()):
            try:
                if not _is_done(migrations, move):
                    if time.monotonic() < deadline:
                        continue
                    raise MoveFailed("it is taking too long, and is left to Nova")
                result = MoveResult(move)
            except MoveError as error:
                waiting.clear()
                result = MoveResult(move, error)
            del running[move]
            yield result


def _as_move_error(error: MoveError | CloudError) -> MoveError:
    if isinstance(error, MoveError):
        return error
    # Planning again cannot help a user who lacks the rights.
    if error.is_denial:
        raise error
    return MoveError(str(error))


def _is_done(migrations: Migrations, move: Move) -> bool:
    """A migration continues while an API is down, so an outage is not a failure."""
    try:
        return migrations.is_done(move)
    except CloudError:
        return False
