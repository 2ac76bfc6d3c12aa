"""Taking a claim back. Each undo says whether it is done, and may be repeated."""

from collections.abc import Callable, Mapping
from typing import Any

from nova_holistic.scheduler.state.actions import LatestMove

# The first microversion with consumer generations.
_GENERATION_VERSION = "1.28"

Undo = Callable[[str], bool]
#: Resources by provider.
Held = dict[str, Mapping[str, int]]


def undo_boot(context: Any, placement: Any, server: str) -> bool:
    response = placement.delete(
        f"/allocations/{server}", global_request_id=context.global_id
    )
    return response.status_code in (204, 404)


class MoveUndo:
    """Made before the claim. It removes only what the claim is known to have added.

    A worker may stall for any time before it undoes. Meanwhile the conductor may
    give up, and hand the source's allocation back from the migration to the server;
    and another move may start. Where there is doubt, a leak is better than a loss.
    """

    def __init__(
        self,
        context: Any,
        placement: Any,
        latest_move: Callable[[str], LatestMove | None],
        server: str,
        request: Mapping[str, Any],
    ) -> None:
        self._context = context
        self._placement = placement
        self._latest_move = latest_move
        self._claimed = _held(request)
        self._move = latest_move(server)
        # In this order, so that a hand-back between the two reads is seen.
        self._source = self._held_by_migration()
        self._earlier = _held(self._read(server))

    def __call__(self, server: str) -> bool:
        # First: a later hand-back then changes the generation, and fails the write.
        current = self._read(server)
        held = _held(current)
        if self._source and not self._held_by_migration():
            kept = self._source
        else:
            # An evacuation's source that has been freed must stay so.
            kept = {p: amounts for p, amounts in self._earlier.items() if p in held}
        # Nova's claim adds the providers that the server lacks, and changes no other.
        if held == kept or held != self._claimed | kept:
            return True
        if self._move and self._latest_move(server) not in (self._move, None):
            return True

        current["allocations"] = {p: {"resources": each} for p, each in kept.items()}
        response = self._placement.put(
            f"/allocations/{server}",
            current,
            version=_GENERATION_VERSION,
            global_request_id=self._context.global_id,
        )
        return bool(response.status_code == 204)

    def _held_by_migration(self) -> Held:
        migration = self._move and self._move.migration
        return _held(self._read(migration)) if migration else {}

    def _read(self, consumer: str) -> Any:
        return self._placement.get_allocs_for_consumer(self._context, consumer)


def _held(body: Mapping[str, Any]) -> Held:
    return {p: each["resources"] for p, each in body["allocations"].items()}
