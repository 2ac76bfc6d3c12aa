"""Writing a plan to Placement, for as long as it proves safe."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from nova import exception
from nova.scheduler import utils
from oslo_log import log as logging

from nova_holistic.decision.ports import CannotReserve, Conflict, HostFull
from nova_holistic.scheduler.placement.client import OUTAGES, PlacementFailed, attempts
from nova_holistic.scheduler.placement.undo import MoveUndo, Undo, undo_boot
from nova_holistic.scheduler.request import NovaRequest
from nova_holistic.scheduler.state.actions import LatestMove

LOG = logging.getLogger(__name__)

# The last microversion without consumer generations.
BLIND_VERSION = "1.27"
_RESENDS = 4

#: For each request, an allocation request for each of its servers.
Claim = Mapping[NovaRequest, Sequence[dict[str, Any]]]


class Rejected(Conflict):
    """Placement wrote nothing, though there may be room."""


class AlreadyClaimed(CannotReserve):
    def __init__(self, requests: Sequence[NovaRequest]) -> None:
        super().__init__(requests, "Another wrote its allocation first.")


class SourceRejected(CannotReserve):
    def __init__(self, request: NovaRequest, provider: str, name: str) -> None:
        super().__init__(
            [request],
            f"Placement rejects every claim for it, since the {name} inventory of "
            f"provider {provider} no longer admits the amount that it has there.",
        )


class UndoFailed(Exception):
    """A claim may stand that nobody will use."""


class Claimer:
    def __init__(
        self,
        context: Any,
        placement: Any,
        latest_move: Callable[[str], LatestMove | None],
    ) -> None:
        self._latest_move = latest_move
        self._context = context.elevated()
        self._placement = placement

    @contextlib.contextmanager
    def tentatively(self, claim: Claim, version: str | None) -> Iterator[None]:
        """Write all of a claim or none, and undo it if the block raises."""
        first = next(iter(claim))
        servers = [server for request in claim for server in request.servers]
        if first.is_boot:
            write = partial(self._claim_boots, claim, version)
            undo: Undo = self._undo_boot
        else:
            (wanted,) = claim[first]
            # Or Nova would take a late claim for an evacuation's source, and keep it.
            undo_unanswered(first)
            write = partial(self._claim_move, first, wanted, version)
            undo = MoveUndo(
                self._context, self._placement, self._latest_move, servers[0], wanted
            )
        try:
            write()
        except (Rejected, HostFull, CannotReserve):
            raise
        except Exception:
            # It may have been written, and the conductor frees nothing.
            for request in claim:
                request.unanswered_claims.append(undo)
            _undo(servers, undo)
            raise
        try:
            yield
        except Exception:
            _undo(servers, undo)
            raise

    def _claim_move(
        self, request: NovaRequest, wanted: Any, version: str | None
    ) -> None:
        # Nova's own claim keeps an evacuation's source, which a POST would replace.
        (server,) = request.servers
        try:
            claimed = utils.claim_resources(
                self._context, self._placement, request.spec, server, wanted, version
            )
        except exception.AllocationUpdateFailed as error:
            # Another try could claim for a server that has just been deleted.
            raise AlreadyClaimed([request]) from error
        except ValueError as error:
            raise PlacementFailed("Placement's error is not JSON") from error
        if claimed is None:
            raise PlacementFailed("Placement cannot be reached")
        if not claimed:
            with contextlib.suppress(*OUTAGES):
                self._check_source(request)
            raise HostFull("Placement rejected the claim")

    def _check_source(self, request: NovaRequest) -> None:
        """An evacuation's claim includes its source. If that is at fault, no other
        destination would do better.
        """
        for provider, held in self._read(request.servers[0])["allocations"].items():
            found = self._placement.inventories(self._context, provider)
            for name, amount in held["resources"].items():
                if name in found and not found[name].admits(amount):
                    raise SourceRejected(request, provider, name)

    def _undo_boot(self, server: str) -> bool:
        return undo_boot(self._context, self._placement, server)

    def _owner(self, request: NovaRequest) -> tuple[str, str]:
        """The project and the user."""
        spec = request.spec
        user = ("user_id" in spec and spec.user_id) or request.context.user_id
        return spec.project_id, user

    def _body(self, claim: Claim) -> dict[str, Any]:
        return {
            server: {
                "allocations": wanted["allocations"],
                **dict(
                    zip(("project_id", "user_id"), self._owner(request), strict=True)
                ),
                "consumer_generation": None,
            }
            for request, allocations in claim.items()
            for server, wanted in zip(request.servers, allocations, strict=True)
        }

    def _claim_boots(self, claim: Claim, version: str | None) -> None:
        body = self._body(claim)
        for _ in itertools.islice(attempts(), _RESENDS):
            error = self._post(body, version)
            if error is None:
                return
            if "consumer generation conflict" in error["detail"]:
                self._refuse_to_overwrite(claim)
                # A rejected POST can leave consumers behind whose generation no
                # GET reveals. They hold nothing, so there is nothing to protect.
                version = BLIND_VERSION
                for consumer in body.values():
                    consumer.pop("consumer_generation", None)
            elif error.get("code") != "placement.concurrent_update":
                raise HostFull(f"Placement rejected the claim: {error}")
            else:
                LOG.info("Claiming again. Another claim met this one on a provider")
        raise Rejected(f"Placement rejected the claim: {error}")

    def _post(self, body: dict[str, Any], version: str | None) -> dict[str, Any] | None:
        """Placement's error, or None on success."""
        response = self._placement.post(
            "/allocations", body, version, global_request_id=self._context.global_id
        )
        if response.status_code == 204:
            return None
        if response.status_code not in (400, 409):
            raise PlacementFailed(f"{response.status_code} {response.text}")
        error: dict[str, Any] = response.json()["errors"][0]
        return error

    def _refuse_to_overwrite(self, claim: Claim) -> None:
        try:
            claimed = [
                request
                for request in claim
                # A late write of our own is ours to replace.
                if not request.unanswered_claims
                and any(self._read(server)["allocations"] for server in request.servers)
            ]
        except OUTAGES as error:
            raise Rejected(repr(error)) from error
        if claimed:
            raise AlreadyClaimed(claimed)

    def _read(self, server: str) -> Any:
        return self._placement.get_allocs_for_consumer(self._context, server)


def undo_unanswered(request: NovaRequest) -> None:
    """Undo again each claim that went unanswered, in case it has landed since."""
    for undo in request.unanswered_claims:
        _undo(request.servers, undo)


def _undo(servers: Sequence[str], undo: Undo) -> None:
    left = list(servers)
    for _ in attempts():
        with contextlib.suppress(*OUTAGES):
            while left and undo(left[-1]):
                left.pop()
        if not left:
            return
    raise UndoFailed(f"These servers may have leaked a claim: {' '.join(left)}")
