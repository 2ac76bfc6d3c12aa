"""Live and cold migrations, through Nova's API."""

import datetime
import re
import time
from collections.abc import Collection, Iterator
from typing import Any

from nova_holistic.live.compute_services import DRAINED, ComputeServices
from nova_holistic.live.connection import Connection
from nova_holistic.live.service import CloudError
from nova_holistic.live.snapshot import why_immovable
from nova_holistic.live.unmatched_allocations import MOVING
from nova_holistic.rebalance.local_state import UnconfirmedMoves
from nova_holistic.rebalance.mobility import RUNNING
from nova_holistic.rebalance.plan import Method, Move

POLL_SECONDS = 0.5

_HOST = "OS-EXT-SRV-ATTR:host"
_TASK = "OS-EXT-STS:task_state"
_ACTIONS = {Method.LIVE: "live-migration", Method.COLD: "migrate"}
_UNCONFIRMED = "finished"
#: Seconds to wait at the start for migrations that are already running.
_WAIT_FOR_OTHERS = 300
#: How long Nova may take to free the source after a move.
_CLEANUP_SECONDS = 60
#: No host has a name in this domain, which is reserved.
_NOWHERE = "nowhere.invalid"
#: Nova's answers that are about the destination, or about a state that will pass.
_TEMPORARY = re.compile(
    r"Compute host .* could not be found|while it is in (task|vm)_state| is locked"
    r"|Service is unavailable| is not ready"
)


class MoveError(Exception):
    """A move was not made, because the cloud is not as the plan expects."""


class MoveFailed(MoveError):
    """Nova would not, or could not, make this move."""


class MoveRejected(MoveFailed):
    """The move failed, and the server is on its source as before."""


class ServerRefused(MoveError):
    """Nova will not move this server to any host by this method."""


class Migrations:
    """Starts migrations and follows them."""

    def __init__(self, connection: Connection, disabled_reason: str = DRAINED) -> None:
        self._session = connection.session
        #: nova-holistic-api.
        self.api = connection.holistic
        self.services = ComputeServices(connection.compute, disabled_reason)
        self._compute, self._placement = connection.compute, connection.placement
        self._arrived_at: dict[Move, float] = {}
        self._unconfirmed = UnconfirmedMoves()
        #: The servers whose migrations were waited for in vain.
        self._overdue: set[str] = set()

    def lately_moved(self, seconds: float) -> set[str]:
        """The servers that anyone has tried to migrate in the last ``seconds``."""
        now = datetime.datetime.now(datetime.UTC)
        since = (now - datetime.timedelta(seconds=seconds)).isoformat()
        found = self._records(**{"changes-since": since}) if seconds else ()
        return {each["instance_uuid"] for each in found}

    def finish_earlier_run(self) -> None:
        """Waits for the migrations that are running, and confirms a killed run's.

        Those are this user's. Each is noted on this machine, or has left a host that is
        disabled with our reason.
        """
        deadline = time.monotonic() + _WAIT_FOR_OTHERS
        waiting = self._migrating() - self._overdue
        while waiting and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
            waiting &= self._migrating()
        self._overdue |= waiting
        sources, user = self.services.disabled_by_us(), self._session.get_user_id()
        for each in list(
            self._records(migration_type="migration", status=_UNCONFIRMED)
        ):
            is_ours = each["source_compute"] in sources or self._unconfirmed.has(
                each["instance_uuid"], each["dest_compute"]
            )
            if is_ours and each["user_id"] == user:
                self._confirm(each["instance_uuid"])
                deadline = time.monotonic() + _CLEANUP_SECONDS
                while self._holds_room(each["uuid"]) and time.monotonic() < deadline:
                    time.sleep(POLL_SECONDS)

    def unconfirmed_sources(self) -> dict[str, str]:
        """The hosts that a resized server may go back to, each with such a server."""
        return {
            each["source_compute"]: each["instance_uuid"]
            for each in self._records(status=_UNCONFIRMED)
            if self._holds_room(each["uuid"])
        }

    def _migrating(self) -> set[str]:
        return self._servers(status="MIGRATING") | self._servers(status="RESIZE")

    def servers_on(self, hosts: Collection[str]) -> set[str]:
        return {server for host in hosts for server in self._servers(host=host)}

    def check(self, move: Move, known: Collection[str] | None) -> None:
        """Raises MoveError if the server or the destination has changed.

        If ``known`` is given, the destination may have only those servers. The
        scheduler checks room and the hard rules, under its locks.
        """
        server = self._server(move)
        if server[_HOST] != move.source:
            raise MoveError(f"it is no longer on {move.source}")
        # A stopped server that has been started since must not be restarted.
        expected = RUNNING if move.method is Method.LIVE else (move.server.status,)
        if why := why_immovable(server) or (
            server["status"] not in expected and server["status"]
        ):
            raise MoveError(f"it is {why}")
        service = self.services.read(move.destination).get(move.destination)
        if not (service and service.is_enabled and service.is_up):
            raise MoveError(f"{move.destination} is disabled or down")
        if known is not None and self._servers(host=move.destination).difference(known):
            raise MoveError(f"{move.destination} has a new server")

    def refusal(self, server: str, method: Method = Method.LIVE) -> str | None:
        """Nova's reason, if it will not migrate this server so. Nothing changes.

        Nova looks at the server, then looks up the destination, and only then starts.
        So this asks for a move to a host that does not exist. Without an answer it
        raises ``CloudError``.
        """
        error = self._ask(server, method)
        if error and error.status == 500:
            # If that happens twice, the real request would fail in the same way.
            error = self._ask(server, method)
        # Nova may translate its messages, but not the host's name.
        if not error or _NOWHERE in error.reason:
            return None
        return error.reason if error.status == 500 or _is_refusal(error) else None

    def _ask(self, server: str, method: Method) -> CloudError | None:
        try:
            self._migrate(server, _NOWHERE, method)
        except CloudError as error:
            if error.status not in (400, 404, 409, 500):
                raise
            return error
        return None

    def start(self, move: Move) -> None:
        if move.method is Method.COLD:
            self._unconfirmed.add(move.server.id, move.destination)
        try:
            self._migrate(move.server.id, move.destination, move.method)
        except CloudError as error:
            # Without an answer from Nova itself, the migration may have started.
            if error.status and error.status <= 500:
                self._unconfirmed.discard(move.server.id)
            if _is_refusal(error):
                raise ServerRefused(error.reason) from None
            if error.status in (400, 404, 409):
                raise MoveError(str(error)) from None
            if error.status == 500:
                raise MoveRejected(str(error)) from None
            raise

    def _migrate(self, server: str | None, host: str, method: Method) -> None:
        # Never forced, so that the scheduler has the last word.
        body = {"os-migrateLive": {"host": host, "block_migration": "auto"}}
        if method is Method.COLD:
            body = {"migrate": {"host": host}}
        self._compute.call("POST", f"/servers/{server}/action", body)

    def _confirm(self, server: str | None) -> None:
        try:
            self._compute.call(
                "POST", f"/servers/{server}/action", {"confirmResize": None}
            )
        except CloudError as error:
            # Its owner, or Nova's resize_confirm_window, may have been quicker.
            if error.status not in (400, 404, 409):
                raise
        self._unconfirmed.discard(server)

    def is_done(self, move: Move) -> bool:
        """A move is done once its source is free: the next may need that room."""
        server = self._server(move)
        if server[_TASK]:
            return False
        records = self._records(instance_uuid=move.server.id)
        latest = max(records, key=lambda each: each["id"], default=None)
        if move.method is Method.COLD and server["status"] == "VERIFY_RESIZE":
            is_ours = latest and latest["dest_compute"] == move.destination
            if latest and is_ours and latest["status"] == _UNCONFIRMED:
                self._confirm(move.server.id)
            return False
        is_cleaning_up = latest and (
            latest["status"] in MOVING or self._holds_room(latest["uuid"])
        )
        if is_cleaning_up and self._may_wait(move):
            return False
        self._unconfirmed.discard(move.server.id)
        if server[_HOST] == move.destination and server["status"] != "ERROR":
            return True
        events = self._events(move)
        # The conductor records its reason last of all.
        if not all(each["finish_time"] for each in events) and self._may_wait(move):
            return False
        reasons = (each["details"] for each in events if each.get("details"))
        advice = f"see openstack server event list {move.server.id}"
        reason = " ".join(next(reasons, advice).split())
        is_unharmed = server["status"] in (*RUNNING, move.server.status)
        kind = MoveRejected if is_unharmed else MoveFailed
        raise kind(f"it is {server['status']} on {server[_HOST]}; {reason}")

    def _may_wait(self, move: Move) -> bool:
        since = self._arrived_at.setdefault(move, time.monotonic())
        return time.monotonic() - since < _CLEANUP_SECONDS

    def _events(self, move: Move) -> list[Any]:
        """The events of the server's latest migration, earliest first."""
        path = f"/servers/{move.server.id}/os-instance-actions"
        for action in self._compute.pages(path, "instanceActions", "request_id"):
            if action["action"] == _ACTIONS[move.method]:
                found = self._compute.get(f"{path}/{action['request_id']}")
                return list(reversed(found["instanceAction"].get("events", ())))
        return []

    def _holds_room(self, migration: str) -> bool:
        return bool(self._placement.get(f"/allocations/{migration}")["allocations"])

    def _server(self, move: Move) -> Any:
        if not (found := self._compute.find(f"/servers/{move.server.id}")):
            raise MoveError("it has been deleted")
        if _HOST not in found["server"]:
            raise MoveError("its cell does not answer")
        return found["server"]

    def _servers(self, **query: str) -> set[str]:
        found = self._compute.pages("/servers", "servers", all_tenants="true", **query)
        return {each["id"] for each in found}

    def _records(self, **query: Any) -> Iterator[Any]:
        return self._compute.pages("/os-migrations", "migrations", "uuid", **query)


def _is_refusal(error: CloudError) -> bool:
    """Nova answers before any host is tried: 409 for a share, 400 for a vTPM."""
    return error.status in (400, 409) and not _TEMPORARY.search(error.reason)
