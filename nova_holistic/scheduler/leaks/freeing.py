"""Removing the part of one server's allocation that is proved to be unused.

Each write carries the consumer generation that was read before the server's history,
so it fails if anything has claimed for the server since.

That is not quite enough. Placement forgets a consumer that holds nothing, and starts
the next one at the same generation. If two workers freed one claim, the slower could
remove the claim of a new unshelve. So only the worker with the server's lease writes.
"""

import enum
import time
from collections.abc import Collection, Mapping
from typing import Any

from nova import objects
from nova.scheduler.client import report
from oslo_log import log as logging

from nova_holistic.model.leaks import UNUSED, History
from nova_holistic.scheduler.leaks import history as histories
from nova_holistic.scheduler.leaks.history import HistoryUnreadable
from nova_holistic.scheduler.placement.client import PlacementFailed
from nova_holistic.scheduler.worker import Worker
from nova_holistic.store.leases import lease

LOG = logging.getLogger(__name__)

_VERSION = report.CONSUMER_GENERATION_VERSION
_LEASE_SECONDS = 60
#: A worker that has taken longer to read does not write: its lease might run out.
_READING_SECONDS = 20

#: By consumer, the body of a write to Placement.
Write = dict[str, dict[str, Any]]


class CleanupResult(enum.Enum):
    #: The server has no claim that is proved to be unused.
    CLEAN = enum.auto()
    FREED = enum.auto()
    #: The server is being moved, or another worker or request was quicker.
    TRY_AGAIN = enum.auto()


class ClaimCleanup:
    def __init__(self, worker: Worker, context: Any, server: str) -> None:
        self._worker, self._context, self._server = worker, context, server
        self._placement, self._locator = worker.placement, worker.locator(context)
        self._cells = list(worker.host_manager.cells.values())

    def attempt(self) -> CleanupResult:
        history, write = self._examine()
        if not write:
            return CleanupResult.TRY_AGAIN if history.is_moving else CleanupResult.CLEAN
        if history.is_gone:
            # Nothing will claim for this server again, so no lease is needed.
            return self._write(write)
        started = time.monotonic()
        with lease(self._worker.store, self._server, _LEASE_SECONDS) as is_ours:
            write = self._examine()[1] if is_ours else {}
            if write and time.monotonic() - started < _READING_SECONDS:
                return self._write(write)
        return CleanupResult.TRY_AGAIN

    def _examine(self) -> tuple[History, Write]:
        """The server's history, and the write that would free its leak, if any."""
        claim = self._read(self._server)
        history = histories.read(self._locator, self._context, self._server)
        if history.is_gone:
            return history, self._write_for_gone(history, claim)
        if history.is_moving:
            return history, {}
        nodes = self._nodes(claim["allocations"])
        if (failed := history.not_rolled_back) and history.node not in nodes.values():
            return history, self._rollback_write(failed.uuid, history.node, claim)
        named = set(nodes.values())
        unused = {p for p, n in nodes.items() if history.verdict(n, named) == UNUSED}
        if history.node is None and unused == nodes.keys():
            return history, self._write_keeping(claim, ()) if unused else {}
        kept = claim["allocations"].keys() - unused
        if unused:
            kept -= self._unused_shared(claim["allocations"], nodes, unused)
        return history, self._write_keeping(claim, kept)

    def _write_for_gone(self, history: History, claim: Mapping[str, Any]) -> Write:
        """Free the server's claim, and any that a failed migration kept for it."""
        claims = {self._server: claim}
        if failed := history.not_rolled_back:
            claims[failed.uuid] = self._read(failed.uuid)
        held = {key: each for key, each in claims.items() if each["allocations"]}
        if providers := [p for each in held.values() for p in each["allocations"]]:
            histories.confirm_gone(self._locator, self._cells, self._server, providers)
        return {key: {**each, "allocations": {}} for key, each in held.items()}

    def _write_keeping(
        self, claim: Mapping[str, Any], providers: Collection[str]
    ) -> Write:
        kept = {p: each for p, each in claim["allocations"].items() if p in providers}
        if kept == claim["allocations"]:
            return {}
        return {self._server: {**claim, "allocations": kept}}

    def _rollback_write(
        self, migration: str, node: str | None, claim: Mapping[str, Any]
    ) -> Write:
        """Give the server back what its failed migration holds, and free nothing."""
        source = self._read(migration)
        if node not in self._nodes(source["allocations"]).values():
            return {}
        return {
            migration: {**source, "allocations": {}},
            self._server: {
                **source,
                "allocations": claim["allocations"] | source["allocations"],
                "consumer_generation": claim.get("consumer_generation"),
            },
        }

    def _nodes(self, providers: Collection[str]) -> dict[str, str]:
        """For each provider in the tree of a compute node, that node's name."""
        if not providers:
            return {}
        roots = {
            uuid: found.root
            for provider in providers
            for uuid, found in self._placement.providers(
                self._context, f"uuid={provider}"
            ).items()
        }
        cell = self._locator.cells_of([self._server])[self._server]
        read = objects.ComputeNodeList.get_all_by_uuids
        if (nodes := self._locator.read(cell, read, list(roots.values()))) is None:
            raise HistoryUnreadable(f"Cannot read the nodes of the cell {cell.name}")
        names = {node.uuid: node.hypervisor_hostname for node in nodes}
        return {p: names[root] for p, root in roots.items() if root in names}

    def _unused_shared(
        self, held: Mapping[str, Any], nodes: Collection[str], unused: set[str]
    ) -> set[str]:
        """The sharing providers that serve an unused node, and no used one."""
        if not (shared := held.keys() - nodes):
            return set()
        aggregates = {
            provider: self._placement.labels(
                self._context, provider, "aggregates"
            ).names
            for provider in held
        }

        def serves(provider: str, others: Collection[str]) -> bool:
            return any(aggregates[provider] & aggregates[each] for each in others)

        used = set(nodes) - unused
        spare = {p for p in shared if serves(p, unused) and not serves(p, used)}
        # An operator may have changed the aggregates. The server's only disk must stay.
        left = {c for p in held.keys() - unused - spare for c in held[p]["resources"]}
        return {p for p in spare if held[p]["resources"].keys() <= left}

    def _read(self, consumer: str) -> Any:
        return self._placement.get_allocs_for_consumer(self._context, consumer)

    def _write(self, write: Write) -> CleanupResult:
        response = self._placement.post(
            "/allocations", write, _VERSION, global_request_id=self._context.global_id
        )
        if response.status_code == 409:
            LOG.info("Cannot free a claim yet: %s", response.text)
            return CleanupResult.TRY_AGAIN
        if response.status_code != 204:
            raise PlacementFailed(f"{response.status_code} {response.text}")
        allocations = write.get(self._server, {}).get("allocations", ())
        kept = ", ".join(allocations) or "no provider"
        LOG.warning(
            "Freed a leaked claim. The server now has allocations on %s",
            kept,
            instance_uuid=self._server,
        )
        return CleanupResult.FREED
