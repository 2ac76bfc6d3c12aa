"""Calls a scheduler, in place of Nova's API, conductor and computes."""

import json
import logging
import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from benchmarks.bulk.nodes import Amounts, name_uuid
from benchmarks.bulk.rows import CELL, Rows
from nova_holistic import wire
from nova_holistic.sandbox.attach import attach
from nova_holistic.sandbox.client import Client
from nova_holistic.sandbox.full.control import FullSandbox

SMALL = Amounts(2, 4096, 20)
_PROJECT = "project"
_RPC_VERSION = "4.5"
_TIMEOUT_SECONDS = 1800


@dataclass
class Order:
    """One request for servers, stored as the API would have stored it."""

    spec: Any
    servers: Sequence[str]
    amounts: Amounts


@dataclass
class CallResult:
    seconds: float
    #: For each server, its selection and then its alternates.
    selections: Sequence[Sequence[Any]] = field(default_factory=list)
    #: The reason given for a refusal.
    fault: str | None = None

    @property
    def hosts(self) -> list[str]:
        return [selection.service_host for selection, *_ in self.selections]


class Caller:
    """Sends requests to a scheduler. Make only one: it configures Nova globally.

    Threads may share ``call``.
    """

    def __init__(self, sandbox: FullSandbox) -> None:
        # The broker's client warns of its future defaults at each connection.
        for name in ("oslo.messaging", "oslo_messaging"):
            logging.getLogger(name).setLevel(logging.ERROR)
        attach(sandbox)
        from nova import objects
        from nova.scheduler.rpcapi import SchedulerAPI

        self.rows = Rows(sandbox)
        self.placement = Client(sandbox.env()).placement
        self.objects = objects
        self.context = _new_context()
        self._client = SchedulerAPI().client

    def close(self) -> None:
        """Hang up on the broker, or a thread would keep calling it once it is gone."""
        from nova import rpc

        rpc.cleanup()

    def group(self, policy: str, project: str = _PROJECT) -> Any:
        group = self.objects.InstanceGroup(
            self.context,
            name=policy,
            policy=policy,
            members=[],
            user_id="user",
            project_id=project,
        )
        group.create()
        return group

    def order(
        self,
        count: int = 1,
        amounts: Amounts = SMALL,
        *,
        group: Any = None,
        hints: Mapping[str, str | Sequence[str]] | None = None,
        extra_specs: Mapping[str, str] | None = None,
        zone: str | None = None,
        project: str = _PROJECT,
        networks: Sequence[str] = (),
    ) -> Order:
        """Store a request.

        It has no ``group`` hint, which would lift the limit on candidates.
        """
        from nova.pci import request as pci_request
        from nova.virt import hardware

        objects = self.objects
        servers = [str(uuid.uuid4()) for _ in range(count)]
        flavor = objects.Flavor(
            id=1,
            flavorid=str(amounts),
            name="bulk",
            vcpus=amounts.vcpus,
            memory_mb=amounts.memory_mb,
            root_gb=amounts.disk_gb,
            extra_specs=dict(extra_specs or {}),
            **dict.fromkeys(("ephemeral_gb", "swap", "vcpu_weight", "rxtx_factor"), 0),
            **dict.fromkeys(("disabled", "is_public"), False),
            description=None,
            projects=[],
        )
        image = objects.ImageMeta.from_dict({"disk_format": "raw"})
        numa = hardware.numa_get_constraints(flavor, image)
        spec = objects.RequestSpec.from_components(
            self.context,
            servers[0],
            image,
            flavor,
            numa,
            pci_request.get_pci_requests_from_flavor(flavor),
            {},
            None,
            zone,
            project_id=project,
            user_id="user",
        )
        spec.scheduler_hints = {
            key: [value] if isinstance(value, str) else list(value)
            for key, value in (hints or {}).items()
        }
        spec.num_instances, spec.is_bfv = count, False

        stored = json.dumps(spec.obj_to_primitive())
        # Nova sends these with the request, but does not store them.
        if networks:
            spec.requested_networks = objects.NetworkRequestList(
                objects=[objects.NetworkRequest(network_id=each) for each in networks]
            )
        self.rows.insert(
            "nova_api.request_specs",
            ({"instance_uuid": s, "spec": stored} for s in servers),
        )
        owner = {"project_id": project, "user_id": "user", "queued_for_delete": False}
        self.rows.insert(
            "nova_api.instance_mappings",
            ({"instance_uuid": s, **owner} for s in servers),
        )
        if group:
            self.rows.insert(
                "nova_api.instance_group_member",
                ({"instance_uuid": s, "group_id": group.id} for s in servers),
            )
            spec.instance_group = objects.InstanceGroup.get_by_uuid(
                self.context, group.uuid
            )
            spec.instance_group.hosts = spec.instance_group.get_hosts()
        return Order(spec, servers, amounts)

    def call(self, scheduler: str, order: Order) -> CallResult:
        """``select_destinations``, with alternates, on the scheduler of this name."""
        from nova import exception

        client = self._client.prepare(
            server=scheduler, version=_RPC_VERSION, timeout=_TIMEOUT_SECONDS
        )
        started = time.perf_counter()
        try:
            selections = client.call(
                _new_context(order.spec.project_id),
                "select_destinations",
                spec_obj=order.spec,
                instance_uuids=order.servers,
                return_objects=True,
                return_alternates=True,
            )
        except exception.NoValidHost as refusal:
            fault = refusal.format_message().partition("\nTraceback")[0]
            return CallResult(time.perf_counter() - started, fault=fault)
        return CallResult(time.perf_counter() - started, selections)

    def time_bare_claim(self, order: Order, outcome: CallResult) -> float:
        """Send Placement the claim of a released order again, and return its seconds.

        No scheduler can answer faster. The claim leaves no trace.
        """
        chosen = [selection for selection, *_ in outcome.selections]
        body = {
            server: {
                "allocations": json.loads(selection.allocation_request)["allocations"],
                "project_id": order.spec.project_id,
                "user_id": order.spec.user_id,
                "consumer_generation": None,
            }
            for server, selection in zip(order.servers, chosen, strict=True)
        }
        version = chosen[0].allocation_request_version
        started = time.perf_counter()
        self.placement.post("/allocations", json=body, microversion=version)
        seconds = time.perf_counter() - started
        self.release(order)
        # Or a scheduler would see a rival's claim there, and do more work next time.
        self.rows.run(
            "UPDATE placement.resource_providers SET generation = generation - 1 "
            "WHERE uuid IN %s",
            list(
                {provider for each in body.values() for provider in each["allocations"]}
            ),
        )
        return seconds

    def flavor(
        self, name: str, amounts: Amounts, extra_specs: Mapping[str, str] | None = None
    ) -> None:
        """Store a flavor for a pattern to name."""
        sizes = dict(zip(("vcpus", "memory_mb", "root_gb"), amounts, strict=True))
        specs = dict(extra_specs or {})
        self.objects.Flavor(
            self.context, name=name, flavorid=name, extra_specs=specs, **sizes
        ).create()

    def ask(self, scheduler: str, method: str, **question: Any) -> Any:
        """Call one of the scheduler's own RPC methods, as nova-holistic-api does."""
        client = self._client.prepare(
            server=scheduler,
            namespace=wire.NAMESPACE,
            version=wire.RPC_VERSION,
            version_cap=wire.RPC_VERSION,
            timeout=_TIMEOUT_SECONDS,
        )
        reply = client.call(_new_context(), method, **question)
        if "objection" in reply:
            raise wire.RequestError(*reply["objection"])
        return reply["answer"]

    def ask_about_pattern(
        self, scheduler: str, method: str, document: Any, volume_type: str = ""
    ) -> Any:
        roles = document["servers"].items()
        question = {
            "file": "pattern",
            "text": json.dumps(document),
            "parameters": {},
            "inputs": {},
            "groups": {},
            "ports_left": None,
            "servers": {
                name: {"flavor": r["flavor"], "ports": []} for name, r in roles
            },
            "volume_types": {"": volume_type},
        }
        return self.ask(scheduler, method, question=question)

    def broadcast(self, method: str, **arguments: Any) -> None:
        """Tell every scheduler something, as the API and the computes do."""
        client = self._client.prepare(fanout=True, version=_RPC_VERSION)
        client.cast(self.context, method, **arguments)

    def announce(self, *names: str, to: str | None = None) -> None:
        """Send some aggregates to every scheduler, or to one and wait for it."""
        query = "SELECT id FROM nova_api.aggregates WHERE name IN %s"
        read = self.objects.Aggregate.get_by_id
        aggregates = [
            read(self.context, each) for (each,) in self.rows.run(query, names)
        ]
        if to:
            client = self._client.prepare(server=to, version=_RPC_VERSION)
            client.call(self.context, "update_aggregates", aggregates=aggregates)
        else:
            self.broadcast("update_aggregates", aggregates=aggregates)

    def set_trait(self, provider: str, trait: str, present: bool = True) -> None:
        if trait.startswith("CUSTOM_"):
            self.placement.put(f"/traits/{trait}")
        path = f"/resource_providers/{provider}/traits"
        body = self.placement.get(path).json()
        others = set(body["traits"]) - {trait}
        self.placement.put(
            path, json=body | {"traits": [*others, *([trait] if present else [])]}
        )

    def add_provider(self, totals: Mapping[str, int], parent: str | None = None) -> str:
        provider = str(uuid.uuid4())
        body = {"uuid": provider, "name": provider, "parent_provider_uuid": parent}
        self.placement.post("/resource_providers", json=body)
        inventories = {name: {"total": total} for name, total in totals.items()}
        self.placement.put(
            f"/resource_providers/{provider}/inventories",
            json={"resource_provider_generation": 0, "inventories": inventories},
        )
        return provider

    def share_storage(self, rack: str, gigabytes: int) -> str:
        """Give a rack's hosts a pool of disk, and return its provider."""
        pool = self.add_provider({"DISK_GB": gigabytes})
        self.set_trait(pool, "MISC_SHARES_VIA_AGGREGATE")
        body = {"resource_provider_generation": 2, "aggregates": [name_uuid(rack)]}
        self.placement.put(f"/resource_providers/{pool}/aggregates", json=body)
        return pool

    def record_refusal(self, order: Order) -> None:
        """Record a refusal, as the conductor would."""
        self.rows.run(
            "UPDATE nova_api.instance_mappings SET cell_id = "
            "(SELECT id FROM nova_api.cell_mappings WHERE name = 'cell0') "
            "WHERE instance_uuid IN %s",
            order.servers,
        )

    def build(self, order: Order, outcome: CallResult) -> None:
        """Record the servers on their hosts, as the conductor and computes would."""
        from nova.virt import hardware

        vcpus, memory, disk = order.amounts
        for server, (selection, *_) in zip(
            order.servers, outcome.selections, strict=True
        ):
            host = selection.service_host
            self.rows.run(
                "INSERT INTO instances (uuid, host, node, project_id, user_id, "
                "vm_state, deleted, hidden, locked, cleaned, shutdown_terminate, "
                "disable_terminate, created_at, launched_at) "
                "VALUES (%s, %s, %s, %s, 'user', 'active', 0, 0, 0, 0, 0, 0, "
                "UTC_TIMESTAMP(), UTC_TIMESTAMP())",
                *(server, host, host, order.spec.project_id),
            )
            self.rows.run(
                f"UPDATE nova_api.instance_mappings SET cell_id = {CELL} "
                "WHERE instance_uuid = %s",
                server,
            )
            ((numa,),) = self.rows.run(
                "SELECT numa_topology FROM compute_nodes WHERE host = %s", host
            )
            if numa and order.spec.numa_topology:
                cells = self.objects.NUMATopology.obj_from_db_obj(numa)
                fitted = hardware.numa_fit_instance_to_host(
                    cells,
                    order.spec.numa_topology.obj_clone(),
                    {},
                    selection.limits.numa_topology,
                )
                cells = hardware.numa_usage_from_instance_numa(cells, fitted)
                numa = json.dumps(cells.obj_to_primitive())
            self.rows.run(
                "UPDATE compute_nodes SET vcpus_used = vcpus_used + %s, "
                "memory_mb_used = memory_mb_used + %s, free_ram_mb = free_ram_mb - %s, "
                "local_gb_used = local_gb_used + %s, free_disk_gb = free_disk_gb - %s, "
                "numa_topology = %s, updated_at = UTC_TIMESTAMP() WHERE host = %s",
                *(vcpus, memory, memory, disk, disk, numa, host),
            )

    def claimed_hosts(self, order: Order) -> list[str]:
        """For each server that has an allocation, the root provider's name."""
        found = self.rows.run(
            "SELECT DISTINCT a.consumer_id, root.name FROM placement.allocations a "
            "JOIN placement.resource_providers p ON p.id = a.resource_provider_id "
            "JOIN placement.resource_providers root ON root.id = p.root_provider_id "
            "JOIN nova_api.host_mappings m ON m.host = root.name "
            "WHERE a.consumer_id IN %s",
            order.servers,
        )
        hosts = dict(found)
        return [hosts[server] for server in order.servers if server in hosts]

    def release(self, order: Order) -> None:
        """Free the claims of servers that were not built."""
        self.rows.run(
            "DELETE FROM placement.allocations WHERE consumer_id IN %s", order.servers
        )
        self.rows.run("DELETE FROM placement.consumers WHERE uuid IN %s", order.servers)


def _new_context(project: str = _PROJECT) -> Any:
    from nova import context

    return context.RequestContext("user", project, is_admin=True, roles=["admin"])
