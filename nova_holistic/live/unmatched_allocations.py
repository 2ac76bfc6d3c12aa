"""Allocations that belong to no server on their host, and which of them have leaked."""

import datetime
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from nova_holistic.live.connection import Connection
from nova_holistic.live.service import CloudError
from nova_holistic.model import leaks
from nova_holistic.model.leaks import (
    IN_USE,
    Action,
    Event,
    History,
    LeakVerdict,
    Migration,
)
from nova_holistic.model.ties import HOLDER
from nova_holistic.snapshot.cloud import Allocation, Node
from nova_holistic.snapshot.provider_trees import is_request

MOVING = leaks.UNFINISHED

_UNKNOWN_CONSUMER = LeakVerdict(
    True, "Nova has no such server or migration; another service may have claimed it."
)
_UNKNOWN_HOLD = LeakVerdict(
    True,
    "It is a hold of no known pattern. It is still in use if a scheduler has yet to "
    "import its holistic.sqlite.",
)
_SPARE_DISK = LeakVerdict(
    True, "The server has disk on more providers than it uses, and this may be one."
)


class UnmatchedAllocations:
    """Reads each consumer's history from Nova, for ``model.leaks`` to judge."""

    def __init__(
        self,
        connection: Connection,
        nodes: Mapping[str, Node],
        trees: Mapping[str, Sequence[str]],
    ) -> None:
        """``nodes`` and ``trees`` are by the UUID of the root provider."""
        self._connection = connection
        self._compute, self._placement = connection.compute, connection.placement
        self._nodes = {
            provider: node
            for root, node in nodes.items()
            for provider in trees.get(root, ())
        }
        self._roots = {node: root for root, node in nodes.items()}
        self._names: dict[Node, str] = {}
        self._holds: set[str] = set()
        self._moves_from: dict[str, list[Any]] = {}

    def on_nodes(
        self, claims: Mapping[str, Mapping[Node, Counter[str]]]
    ) -> Iterator[Allocation]:
        for consumer, held in claims.items():
            for node, amounts in held.items():
                found = Allocation(consumer, node.name, node.node, dict(amounts))
                if consumer not in self._holds and not self._is_evacuation_source(
                    consumer, node
                ):
                    self._judge(found, node)
                yield found

    def on_pools(
        self, consumers: Iterable[str], pools: Mapping[str, str]
    ) -> Iterator[Allocation]:
        """The leaks on shared disk. ``pools`` has the providers' names by UUID."""
        for consumer in consumers:
            claim = self._claim(consumer)
            verdict = self._verdict_on_pools(consumer, claim, pools)
            if not verdict.is_leak or _version(self._claim(consumer)) != _version(
                claim
            ):
                continue
            for pool in sorted(claim["allocations"].keys() & pools.keys()):
                yield Allocation(
                    consumer,
                    resources=claim["allocations"][pool]["resources"],
                    leaked=True,
                    doubt=verdict.doubt,
                    providers=[pool],
                    pool=pools[pool],
                )

    def _verdict_on_pools(
        self, consumer: str, claim: Mapping[str, Any], pools: Mapping[str, str]
    ) -> LeakVerdict:
        history, held = self._history(consumer), self._held(claim)
        if claim["allocations"].keys() <= pools.keys():
            return history.verdict("", ()) if history else _UNKNOWN_CONSUMER
        # Without a host of its own, its pools are in the finding about its node.
        if not (history and history.node) or history.is_moving:
            return IN_USE
        # Nova does not record which provider has the disk. But each node needs only
        # one, or one for each group in which the flavor asks for disk.
        found = self._compute.find(f"/servers/{consumer}") or {"server": {}}
        specs = found["server"].get("flavor", {}).get("extra_specs", {})
        groups = sum(is_request(key) and key.endswith(":DISK_GB") for key in specs)
        nodes = [each for each in held if history.verdict(each, held) == IN_USE]
        disks = sum(
            "DISK_GB" in each["resources"]
            for provider, each in claim["allocations"].items()
            if provider not in self._nodes or self._name(self._nodes[provider]) in nodes
        )
        return _SPARE_DISK if disks > max(1, len(nodes)) * (1 + groups) else IN_USE

    def _is_evacuation_source(self, consumer: str, node: Node) -> bool:
        """One listing of migrations serves all the consumers of a host."""
        if node.name not in self._moves_from:
            self._moves_from[node.name] = self._moves(source_compute=node.name)
        its = [m for m in self._moves_from[node.name] if m["instance_uuid"] == consumer]
        return bool(its) and leaks.is_evacuated_from(
            self._name(node), list(map(_migration, its))
        )

    def _judge(self, allocation: Allocation, node: Node) -> None:
        """Reads the claim again, since it may have changed during the snapshot."""
        claim = self._claim(allocation.consumer)
        providers = [p for p in claim["allocations"] if self._nodes.get(p) is node]
        if not providers:
            return
        history = self._history(allocation.consumer)
        if history:
            verdict = history.verdict(self._name(node), self._held(claim))
        else:
            verdict = self._verdict_without_server(allocation.consumer, claim, node)
        if not verdict.is_leak or _version(
            self._claim(allocation.consumer)
        ) != _version(claim):
            return
        if not (history and history.node) and len(self._held(claim)) == 1:
            # Its sharing providers serve this node alone, so they go with it.
            providers = list(claim["allocations"])
        allocation.leaked, allocation.doubt = verdict
        allocation.providers = sorted(providers)

    def _verdict_without_server(
        self, consumer: str, claim: Mapping[str, Any], node: Node
    ) -> LeakVerdict:
        if claim.get("project_id") == HOLDER:
            return _UNKNOWN_HOLD if self._is_unknown_hold(consumer) else IN_USE
        # List them again, since the earlier listing may predate this migration.
        for move in self._moves(source_compute=node.name):
            if move["uuid"] == consumer:
                held = self._held(self._claim(move["instance_uuid"]))
                if history := self._history(move["instance_uuid"]):
                    return history.verdict_on_migration(
                        _migration(move), self._name(node), held
                    )
        return _UNKNOWN_CONSUMER

    def _history(self, uuid: str) -> History | None:
        """None if Nova has no such server."""
        path = f"/servers/{uuid}"
        now = datetime.datetime.now(datetime.UTC).replace(tzinfo=None)
        if not (found := self._compute.find(path)):
            return None
        # It has no cell yet, or its cell is down. Either way there is nothing to read.
        if found["server"]["status"] in ("BUILD", "UNKNOWN"):
            return History(now, vm_state="building")
        moves = list(map(_migration, self._moves(instance_uuid=uuid)))
        path_of_actions = f"{path}/os-instance-actions"
        listed = self._compute.pages(path_of_actions, "instanceActions", "request_id")
        actions, is_in_cell0 = [], False
        for each in reversed(list(listed)):
            if each["action"] in (*leaks.ACTIONS, "create"):
                shown = self._compute.get(f"{path_of_actions}/{each['request_id']}")
                action = _action(shown["instanceAction"])
                is_in_cell0 |= any(e.name == leaks.BURIAL for e in action.events)
                if each["action"] in leaks.ACTIONS:
                    actions.append(action)
        # Read it again, since a move may have ended between the reads.
        if not (found := self._compute.find(path)):
            return None
        server = found["server"]
        return History(
            now,
            is_in_cell0,
            server["OS-EXT-STS:vm_state"],
            server["OS-EXT-STS:task_state"],
            server.get("OS-EXT-SRV-ATTR:hypervisor_hostname"),
            moves,
            actions,
        )

    def _moves(self, **filters: str) -> list[Any]:
        """Lists migrations, oldest first."""
        listed = self._compute.pages("/os-migrations", "migrations", "uuid", **filters)
        return sorted(listed, key=lambda each: (each["created_at"], each["id"]))

    def _claim(self, consumer: str) -> Any:
        return self._placement.get(f"/allocations/{consumer}")

    def _held(self, claim: Mapping[str, Any]) -> set[str]:
        nodes = filter(None, map(self._nodes.get, claim["allocations"]))
        return set(map(self._name, nodes))

    def _name(self, node: Node) -> str:
        """What Nova's records call the node. Nova names its provider the same."""
        if node not in self._names:
            path = f"/resource_providers/{self._roots[node]}"
            self._names[node] = self._placement.get(path)["name"]
        return self._names[node]

    def _is_unknown_hold(self, hold: str) -> bool:
        """False if the API does not answer, since the hold may be in use."""
        try:
            self._holds = set(self._connection.settings()["holds"])
        except CloudError:
            return False
        return hold not in self._holds


def _version(claim: Mapping[str, Any]) -> tuple[Any, set[str]]:
    return claim.get("consumer_generation"), set(claim["allocations"])


def _migration(listed: Mapping[str, Any]) -> Migration:
    times = {
        key: listed[key] and datetime.datetime.fromisoformat(listed[key])
        for key in ("created_at", "updated_at")
    }
    return Migration.of({**listed, **times})


def _action(shown: Mapping[str, Any]) -> Action:
    return Action(
        datetime.datetime.fromisoformat(shown["start_time"]),
        [Event(e["event"], e["result"], e.get("traceback")) for e in shown["events"]],
    )
