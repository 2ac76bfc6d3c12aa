"""Writing a plan to Placement."""

import random
import time
from collections.abc import Mapping, Sequence
from typing import Any

from keystoneauth1 import exceptions as keystone
from nova.scheduler import utils
from oslo_log import log as logging

from nova_holistic.scheduler.ticket import Ticket

LOG = logging.getLogger(__name__)

# The last microversion without consumer generations.
_BLIND_VERSION = "1.27"
_TRIES = 5

#: For each ticket, an allocation request for each of its servers.
Claim = Mapping[Ticket, Sequence[dict[str, Any]]]


class Conflict(Exception):
    """Nothing was written, because the cloud has changed since it was read."""


class AlreadyClaimed(Exception):
    """Nothing was written, because some boots have an allocation that is not ours."""

    def __init__(self, tickets: Sequence[Ticket]) -> None:
        self.tickets = tickets


class PlacementFailed(Exception):
    """Placement could not be reached, or gave no usable answer."""


def back_off(attempt: int) -> None:
    time.sleep(random.uniform(0, min(1.0, 0.02 * 2**attempt)))


class Claimer:
    def __init__(self, context: Any, placement: Any) -> None:
        self._context = context.elevated()
        self._placement = placement

    def claim(self, claim: Claim, version: str | None) -> None:
        """Write all of it or none of it."""
        first = next(iter(claim))
        if first.is_boot:
            self._claim_boots(claim, version)
        else:
            self._claim_move(first, claim[first][0], version)

    def _claim_move(self, ticket: Ticket, request: Any, version: str | None) -> None:
        # Nova's own claim keeps an evacuation's source, which a POST would replace.
        (server,) = ticket.servers
        claimed = utils.claim_resources(
            self._context, self._placement, ticket.spec, server, request, version
        )
        if claimed is None:
            raise PlacementFailed("Placement cannot be reached")
        if not claimed:
            raise Conflict

    def _claim_boots(self, claim: Claim, version: str | None) -> None:
        body = {
            server: {
                "allocations": request["allocations"],
                "project_id": ticket.spec.project_id,
                "user_id": _user(ticket),
                "consumer_generation": None,
            }
            for ticket, requests in claim.items()
            for server, request in zip(ticket.servers, requests, strict=True)
        }
        for attempt in range(_TRIES):
            error = self._post(body, version)
            if error is None:
                return
            if "consumer generation conflict" in error.get("detail", ""):
                self._refuse_to_overwrite(claim)
                # A rejected POST can leave consumers behind whose generation no
                # GET reveals. They hold nothing, so there is nothing to protect.
                version = _BLIND_VERSION
                for consumer in body.values():
                    consumer.pop("consumer_generation", None)
            elif error.get("code") == "placement.concurrent_update":
                back_off(attempt)
            else:
                break
        LOG.debug("Placement rejected the claim: %s", error)
        raise Conflict

    def _post(self, body: dict[str, Any], version: str | None) -> dict[str, Any] | None:
        """Placement's error, or None on success."""
        try:
            response = self._placement.post(
                "/allocations",
                body,
                version=version,
                global_request_id=self._context.global_id,
            )
            if response.status_code == 204:
                return None
            if response.status_code in (400, 409):
                error: dict[str, Any] = response.json()["errors"][0]
                return error
            failure = f"{response.status_code} {response.text}"
        except (keystone.ClientException, ValueError, KeyError) as problem:
            failure = repr(problem)
        # The write may have gone through, and the conductor frees nothing.
        self.release(list(body))
        raise PlacementFailed(failure)

    def _refuse_to_overwrite(self, claim: Claim) -> None:
        read = self._placement.get_allocs_for_consumer
        if claimed := [
            ticket
            for ticket in claim
            if any(read(self._context, uuid)["allocations"] for uuid in ticket.servers)
        ]:
            raise AlreadyClaimed(claimed)

    def release(self, servers: Sequence[str]) -> None:
        """Delete the allocations of servers that have never run."""
        for attempt in range(_TRIES):
            servers = [server for server in servers if not self._delete(server)]
            if not servers:
                return
            back_off(attempt + 3)
        LOG.error("These servers may have leaked an allocation: %s", " ".join(servers))

    def _delete(self, server: str) -> bool:
        try:
            response = self._placement.delete(
                f"/allocations/{server}", global_request_id=self._context.global_id
            )
        except keystone.ClientException:
            return False
        return response.status_code in (204, 404)


def _user(ticket: Ticket) -> str:
    spec = ticket.spec
    user: str = ("user_id" in spec and spec.user_id) or ticket.context.user_id
    return user
