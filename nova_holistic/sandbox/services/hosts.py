"""Compute hosts: Nova's compute manager on Nova's fake hypervisor."""

import base64
import copyreg
import io
import json
import sys
import threading
import uuid
from pathlib import Path
from typing import Any

import os_traits
from nova import context, objects, service, utils
from nova.compute import manager, resource_tracker, rpcapi
from nova.conductor import api as conductor
from nova.image import glance
from nova.network import model
from nova.virt import fake
from oslo_config import cfg

from nova_holistic.sandbox import pauses, production
from nova_holistic.sandbox.errors import SandboxError
from nova_holistic.sandbox.paths import SandboxPaths, write_atomically
from nova_holistic.sandbox.services.failures import Failures
from nova_holistic.sandbox.state import State

# QEMU 8.2 and 6.2, in Nova's notation.
VERSION = 8_002_000
OLD_VERSION = 6_002_000

# What libvirt reports where it can emulate a TPM. Nova's API refuses to live-migrate
# a server that has one.
TPM_TRAITS = (
    "COMPUTE_SECURITY_TPM_2_0",
    "COMPUTE_SECURITY_TPM_TIS",
    "COMPUTE_SECURITY_TPM_SECRET_SECURITY_USER",
)


def prepare(paths: SandboxPaths, state: State) -> None:
    shape = state.shape
    # Nova loads drivers only from under nova.virt.
    sys.modules["nova.virt.sandbox"] = sys.modules[__name__]
    # Nova 32 copies its provider tree, lock and all, which only eventlet's allows.
    copyreg.pickle(type(threading.Lock()), lambda _: (threading.Lock, ()))
    Failures.folder = paths.pauses
    paths.pauses.mkdir(exist_ok=True)
    Manager.has_real_neutron = "neutron" in state.extras
    Hypervisor.guests = paths.guests
    Hypervisor.old_hosts = production.old_hosts(shape) if state.is_production else []
    Hypervisor.vcpus = shape.vcpus
    Hypervisor.memory_mb = shape.memory_mb
    Hypervisor.local_gb = shape.disk_gb
    # A host will not restart without this file, though the driver never reads it.
    Path(cfg.CONF.state_path, "compute_id").write_text(_node_uuid("unused"))


def start(host: str) -> None:
    # Nova 32 has no second queue.
    second = getattr(rpcapi, "RPC_TOPIC_ALT", None)
    compute = service.Service.create(
        host=host,
        binary="nova-compute",
        manager=f"{__name__}.Manager",
        topic=rpcapi.RPC_TOPIC,
        **({"topic_alt": second} if second else {}),
    )
    compute.start()
    # Nova only logs that failure, and the host would then take no server.
    if not compute.manager.rt.has_reported:
        raise SandboxError(f"{host} could not report its inventory to Placement")


class Hypervisor(fake.FakeDriver):  # type: ignore[misc]  # Untyped base.
    #: Where the guests' agents learn of their servers.
    guests: Path
    old_hosts: list[str]

    def init_host(self, host: str) -> None:
        super().init_host(host)
        version = OLD_VERSION if host in self.old_hosts else VERSION
        self.host_status_base["hypervisor_version"] = version
        # Real guests outlive a restart of Nova.
        for server in objects.InstanceList.get_by_host(
            context.get_admin_context(), host, expected_attrs=[]
        ):
            self.instances[server.uuid] = fake.FakeInstance(
                server.name, server.power_state, server.uuid
            )

    def get_host_uptime(self) -> str:
        return "unknown"

    def get_host_ip_addr(self) -> str:
        return "127.0.0.1"

    def get_nodenames_by_uuid(self, refresh: bool = False) -> dict[str, str]:
        return {_node_uuid(node): node for node in self.get_available_nodes()}

    def get_available_resource(self, nodename: str) -> dict[str, Any]:
        resources = super().get_available_resource(nodename)
        # Nova's fake reports no free disk, which would mislead its disk weigher.
        return {**resources, "uuid": _node_uuid(nodename), "disk_available_least": None}

    def update_provider_tree(
        self, provider_tree: Any, nodename: str, allocations: Any = None
    ) -> None:
        super().update_provider_tree(provider_tree, nodename, allocations)
        provider_tree.add_traits(nodename, *os_traits.check_traits(TPM_TRAITS)[0])

    def spawn(self, context: Any, instance: Any, *args: Any, **kwargs: Any) -> None:
        if instance.vm_state == "building":
            Failures(self._host).attempt(context, instance, pauses.BUILD)
        super().spawn(context, instance, *args, **kwargs)
        if instance.user_data and self.guests.exists():
            data = base64.b64decode(instance.user_data).decode(errors="replace")
            guest = json.dumps({"name": instance.hostname, "user_data": data})
            write_atomically(self.guests / f"{instance.uuid}.json", guest)

    def destroy(self, context: Any, instance: Any, *args: Any, **kwargs: Any) -> None:
        super().destroy(context, instance, *args, **kwargs)
        # After a move, the guest lives on elsewhere.
        if instance.task_state == "deleting":
            (self.guests / f"{instance.uuid}.json").unlink(missing_ok=True)

    def post_live_migration(
        self, context: Any, instance: Any, *args: Any, **kwargs: Any
    ) -> None:
        # Nova's fake keeps the guest on the source, and so refuses its return.
        self.instances.pop(instance.uuid, None)

    def snapshot(
        self, context: Any, instance: Any, image_id: str, update_task_state: Any
    ) -> None:
        super().snapshot(context, instance, image_id, update_task_state)
        # An image without data would stay queued for ever.
        formats = {"disk_format": "raw", "container_format": "bare"}
        glance.API().update(context, image_id, formats, data=io.BytesIO(bytes(1024)))


class Tracker(resource_tracker.ResourceTracker):  # type: ignore[misc]  # Untyped base.
    has_reported = False

    def _update_to_placement(self, context: Any, node: Any, startup: bool) -> None:
        # The inventory never changes, and reporting it costs a request per server.
        if startup:
            super()._update_to_placement(context, node, startup)
            self.has_reported = True

    def build_failed(self, nodename: str) -> None:
        super().build_failed(nodename)
        self._report_failed_builds(nodename)

    def build_succeeded(self, nodename: str) -> None:
        had_failed = self.stats[nodename].get("failed_builds")
        super().build_succeeded(nodename)
        if had_failed:
            self._report_failed_builds(nodename)

    @utils.synchronized(resource_tracker.COMPUTE_RESOURCE_SEMAPHORE, fair=True)  # type: ignore[untyped-decorator]  # Nova has no types.
    def _report_failed_builds(self, nodename: str) -> None:
        """Report the count now. A real host's periodic task does this each minute."""
        node = self.compute_nodes[nodename]
        node.stats = self.stats[nodename]
        self._update(context.get_admin_context(), node)


class Conductor(conductor.ComputeTaskAPI):  # type: ignore[misc]  # Untyped base.
    """Pauses or delays the two calls with which a host asks for a reschedule."""

    def __init__(self, failures: Failures) -> None:
        super().__init__()
        self._failures = failures

    def build_instances(
        self, context: Any, instances: Any, *args: Any, **kwargs: Any
    ) -> None:
        self._failures.before_reschedule(context, instances[0])
        super().build_instances(context, instances, *args, **kwargs)

    def resize_instance(
        self, context: Any, instance: Any, *args: Any, **kwargs: Any
    ) -> None:
        self._failures.before_reschedule(context, instance)
        super().resize_instance(context, instance, *args, **kwargs)


class Manager(manager.ComputeManager):  # type: ignore[misc]  # Untyped base.
    has_real_neutron: bool

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.rt = Tracker(self.host, self.driver, reportclient=self.reportclient)
        self.compute_task_api = Conductor(Failures(self.host))

    def _prep_resize(
        self, context: Any, image: Any, instance: Any, *args: Any, **kwargs: Any
    ) -> None:
        Failures(self.host).attempt(context, instance, pauses.RESIZE)
        super()._prep_resize(context, image, instance, *args, **kwargs)

    def _allocate_network_async(
        self, context: Any, instance: Any, requested: Any, *args: Any, **kwargs: Any
    ) -> Any:
        """The stand-in gives a server ports only on the networks that it names."""
        names_none = not requested or requested.auto_allocate or requested.no_allocate
        if names_none and not self.has_real_neutron:
            return model.NetworkInfo([])
        return super()._allocate_network_async(
            context, instance, requested, *args, **kwargs
        )

    def _build_and_run_instance(
        self, context: Any, instance: Any, *args: Any, **kwargs: Any
    ) -> None:
        super()._build_and_run_instance(context, instance, *args, **kwargs)
        # No periodic task will notice that the host has stopped building, and the
        # I/O weigher would hold that against it for ever.
        self._update_resource_tracker(context, instance)


def _node_uuid(node: str) -> str:
    """Return a UUID that survives a restart, unlike that of Nova's fake driver."""
    return str(uuid.uuid5(uuid.NAMESPACE_DNS, node))
