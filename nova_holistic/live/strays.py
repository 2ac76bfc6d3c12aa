"""Allocations that belong to no server on their host, and which of them have leaked."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from nova_holistic.live.connection import Connection
from nova_holistic.live.service import CloudError
from nova_holistic.model.ties import HOLDER
from nova_holistic.offline.cloud import Allocation, Node

MOVING = (
    *("accepted", "queued", "preparing", "running", "pre-migrating", "migrating"),
    *("post-migrating", "finished", "confirming", "reverting"),
)


class Strays:
    def __init__(
        self,
        connection: Connection,
        nodes: Mapping[str, Node],
        trees: Mapping[str, Sequence[str]],
    ) -> None:
        """``nodes`` and ``trees`` are by the UUID of the root provider."""
        self._connection = connection
        self._compute, self._placement = connection.compute, connection.placement
        self._nodes, self._trees = nodes, trees
        self._holds: set[str] = set()

    def among(
        self, claims: Mapping[str, Mapping[Node, Counter[str]]]
    ) -> Iterator[Allocation]:
        left = {consumer: held for consumer, held in claims.items() if held}
        moving = set()
        # An evacuation's source stays claimed until that host restarts.
        for status in (*MOVING, "done") if left else ():
            for move in self._compute.pages(
                "/os-migrations", "migrations", "uuid", status=status
            ):
                if status != "done" or move["migration_type"] == "evacuation":
                    moving |= {move["uuid"], move["instance_uuid"]}
        for consumer, held in left.items():
            for node, amounts in held.items():
                leaked = consumer not in moving and self._is_leaked(consumer, node)
                yield Allocation(consumer, node.name, node.node, dict(amounts), leaked)

    def _is_leaked(self, consumer: str, node: Node) -> bool:
        """Looks again, since the cloud has moved on while it was read."""
        if found := self._compute.find(f"/servers/{consumer}"):
            server = found["server"]
            is_there = server.get("OS-EXT-SRV-ATTR:host") == node.name
            is_busy = server.get("OS-EXT-STS:task_state")
            if is_there or is_busy or server["status"] in ("BUILD", "UNKNOWN"):
                return False
        claim = self._placement.get(f"/allocations/{consumer}")
        if claim.get("project_id") == HOLDER and not self._is_forgotten(consumer):
            return False
        providers = claim["allocations"]
        root = next(uuid for uuid, each in self._nodes.items() if each is node)
        return not providers.keys().isdisjoint(self._trees[root])

    def _is_forgotten(self, hold: str) -> bool:
        """Without the API there is no telling."""
        if hold not in self._holds:
            try:
                self._holds = set(self._connection.settings()["holds"])
            except CloudError:
                return False
        return hold not in self._holds
