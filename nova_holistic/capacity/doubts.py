"""Why the live scheduler might refuse evacuations that fit in a cloud file."""

from collections.abc import Iterator, Sequence
from functools import cache, partial

from nova_holistic.model.text import some
from nova_holistic.snapshot import flavors, omissions, shared_disk
from nova_holistic.snapshot.cloud import Server
from nova_holistic.snapshot.eligibility import EligibilityTable
from nova_holistic.snapshot.state import SnapshotState, Step

#: The number of servers or hosts that a reason names.
MOST_NAMED = 3


class EvacuationDoubts:
    def __init__(self, state: SnapshotState) -> None:
        self._state, cloud = state, state.cloud
        self._table = EligibilityTable(cloud)
        self._general = omissions.unseen_rules(cloud)
        self._gaps = cache(partial(omissions.server_gaps, cloud, self._table))
        self._shared_disk = shared_disk.SharedDisk(cloud)
        #: The rows in which less room is free than the file shows.
        self._uncounted = {
            row for server, row in state.row.items() if flavors.has_unknown_size(server)
        }

    def first(self, servers: Sequence[Server], steps: Sequence[Step]) -> str | None:
        """``steps`` evacuate those of the servers whose size is known."""
        return next(self._all(servers, steps), None)

    def qualified(self, reason: str, servers: Sequence[Server]) -> str:
        """The reason why these do not fit, with anything that might let them."""
        if not self._shared_disk.may_help(servers):
            return reason
        return f"{reason}; {_as_clause(shared_disk.NOT_COUNTED)}"

    def _all(self, servers: Sequence[Server], steps: Sequence[Step]) -> Iterator[str]:
        yield from (_as_clause(each.message) for each in self._general)
        if names := [each.name for each in servers if flavors.has_unknown_size(each)]:
            yield f"the size of {some(names, MOST_NAMED)} is unknown"
        for gap in (gap for each in servers for gap in self._gaps(each)):
            names = [each.name for each in servers if gap in self._gaps(each)]
            yield f"{_as_clause(gap[1])} for {some(names, MOST_NAMED)}"
        if names := [each.name for each in self._shared_disk.users(servers)]:
            yield f"{_as_clause(shared_disk.NOT_COUNTED)} for {some(names, MOST_NAMED)}"
        rows = {step.destination for step in steps}
        if unknown := rows & self._uncounted:
            yield f"servers of unknown size take room on {self._hosts(unknown)}"
        if self._state.cloud.eligibility and (
            unknown := {row for row in rows if not self._table.is_judged[row]}
        ):
            yield f"Nova's filters were not run on {self._hosts(unknown)}"

    def _hosts(self, rows: set[int]) -> str:
        return some((self._state.nodes[row].name for row in sorted(rows)), MOST_NAMED)


def _as_clause(sentence: str) -> str:
    """Only "The" loses its capital, since any other first word may be a name."""
    first, space, rest = sentence.rstrip(".").partition(" ")
    return ("the" if first == "The" else first) + space + rest
