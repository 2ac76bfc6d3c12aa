"""Live migrations, through Nova's API."""

import datetime
import time
from collections.abc import Collection, Iterator
from typing import Any

from nova_holistic.live.connection import Connection
from nova_holistic.live.service import CloudError
from nova_holistic.live.snapshot import why_immovable
from nova_holistic.live.strays import MOVING
from nova_holistic.rebalance.plan import Move
from nova_holistic.rebalance.scene import RUNNING

POLL_SECONDS = 0.5

_HOST = "OS-EXT-SRV-ATTR:host"
_TASK = "OS-EXT-STS:task_state"
_REASON = "drained by nova-holistic"
#: How long Nova may take, after a move, to free the source.
_TIDYING = 60


class Surprise(Exception):
    """The cloud is not as the plan has it."""


class Failure(Surprise):
    """Nova would not, or could not, make the move."""


class Migrations:
    def __init__(self, connection: Connection) -> None:
        self._compute, self._placement = connection.compute, connection.placement
        self._arrived_at: dict[Move, float] = {}

    def disable(self, hosts: Collection[str]) -> None:
        for service in self._services():
            if service["host"] in hosts and service["status"] == "enabled":
                change = {"status": "disabled", "disabled_reason": _REASON}
                self._compute.call("PUT", f"/os-services/{service['id']}", change)

    def lately_moved(self, seconds: float) -> set[str]:
        """By anyone, and whether or not the move succeeded."""
        now = datetime.datetime.now(datetime.UTC)
        since = (now - datetime.timedelta(seconds=seconds)).isoformat()
        found = self._records(**{"changes-since": since}) if seconds else ()
        return {each["instance_uuid"] for each in found}

    def await_others(self, seconds: float) -> None:
        """Let those that are under way end, such as an earlier run's."""
        deadline = time.monotonic() + seconds
        waiting = self._servers(status="MIGRATING")
        while waiting and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
            waiting &= self._servers(status="MIGRATING")

    def check(self, move: Move, known: Collection[str] | None) -> None:
        """Given the ``known`` servers, any other on the destination is a surprise.

        Room and the hard rules are for the scheduler to check, under its locks.
        """
        server = self._server(move)
        if server[_HOST] != move.source:
            raise Surprise(f"it is no longer on {move.source}")
        if why := why_immovable(server) or (
            server["status"] not in RUNNING and server["status"]
        ):
            raise Surprise(f"it is {why}")
        services = self._services(host=move.destination)
        if [(each["status"], each["state"]) for each in services] != [
            ("enabled", "up")
        ]:
            raise Surprise(f"{move.destination} is disabled or down")
        if known is not None and self._servers(host=move.destination).difference(known):
            raise Surprise(f"{move.destination} has a new server")

    def start(self, move: Move) -> None:
        # Never forced, so that the scheduler has the last word.
        body = {"os-migrateLive": {"host": move.destination, "block_migration": "auto"}}
        try:
            self._compute.call("POST", f"/servers/{move.server.id}/action", body)
        except CloudError as error:
            if error.status in (404, 409):
                raise Surprise(str(error)) from None
            if error.status in (400, 500):
                raise Failure(str(error)) from None
            raise

    def is_done(self, move: Move) -> bool:
        """Done only once the source is free, since the next move may need its room."""
        server = self._server(move)
        if server[_TASK]:
            return False
        records = self._records(instance_uuid=move.server.id)
        latest = max(records, key=lambda each: each["id"], default=None)
        if latest and (latest["status"] in MOVING or self._holds_room(latest["uuid"])):
            since = self._arrived_at.setdefault(move, time.monotonic())
            if time.monotonic() - since < _TIDYING:
                return False
        if server[_HOST] != move.destination or server["status"] == "ERROR":
            raise Failure(
                f"it is {server['status']} on {server[_HOST]}; "
                f"see openstack server event list {move.server.id}"
            )
        return True

    def _holds_room(self, migration: str) -> bool:
        return bool(self._placement.get(f"/allocations/{migration}")["allocations"])

    def _server(self, move: Move) -> Any:
        if not (found := self._compute.find(f"/servers/{move.server.id}")):
            raise Surprise("it has been deleted")
        if _HOST not in found["server"]:
            raise Surprise("its cell does not answer")
        return found["server"]

    def _servers(self, **query: str) -> set[str]:
        found = self._compute.pages("/servers", "servers", all_tenants="true", **query)
        return {each["id"] for each in found}

    def _services(self, **query: str) -> list[Any]:
        found = self._compute.get("/os-services", binary="nova-compute", **query)
        return list(found["services"])

    def _records(self, **query: Any) -> Iterator[Any]:
        return self._compute.pages("/os-migrations", "migrations", "uuid", **query)
