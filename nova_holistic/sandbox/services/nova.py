"""All of Nova in one process: API, conductor, scheduler and compute hosts."""

import gc
import os
import signal
import socket
import uuid
from typing import Any

from nova import monkey_patch

from nova_holistic.sandbox import config, schemas
from nova_holistic.sandbox.errors import BadInput
from nova_holistic.sandbox.paths import SandboxPaths
from nova_holistic.sandbox.services import neutron_stand_in, web
from nova_holistic.sandbox.state import State

# Before the rest of Nova is imported, which is why that happens in the functions.
monkey_patch.patch()

_THREADS_PER_HOST = 12


def migrate(paths: SandboxPaths) -> None:
    from nova import config as nova_config
    from nova.db import migration

    # Not nova.conf: the cached schemas must not depend on the user's settings.
    os.environ["OS_API_DATABASE__CONNECTION"] = "sqlite:///data/nova_api.db"
    os.environ["OS_DATABASE__CONNECTION"] = "sqlite:///data/nova_cell1.db"
    os.environ["OS_API_DATABASE__SQLITE_SYNCHRONOUS"] = "false"
    os.environ["OS_DATABASE__SQLITE_SYNCHRONOUS"] = "false"
    nova_config.parse_args(["nova"], default_config_files=[], init_rpc=False)
    migration.db_sync(database="api")
    migration.db_sync(database="main")
    schemas.copy(paths.database("nova_cell1"), paths.database("nova_cell0"))


def serve(
    paths: SandboxPaths,
    state: State,
    api: socket.socket,
    holistic: socket.socket,
    network: socket.socket | None = None,
) -> list[str]:
    """Start Nova, and return warnings about its configuration."""
    # Start-up makes many objects and little garbage.
    gc.disable()
    from futurist import _thread
    from nova import context, objects, service
    from nova.conductor import rpcapi as conductor_rpcapi
    from nova.objects import host_mapping
    from nova.scheduler import rpcapi as scheduler_rpcapi
    from oslo_config import cfg

    from nova_holistic.sandbox.services import (
        compute_api,
        holistic_api,
        options,
        transport,
    )
    from nova_holistic.scheduler import drivers

    transport.install()
    # An idle thread of a pool wakes this often, only to see whether it should stop.
    # With hundreds of them on a busy machine, no other thread would get Python's lock.
    _thread.ThreadWorker.MAX_IDLE_FOR = 3600
    drivers.install()
    compute_api.configure(paths.conf("nova"))
    admin = context.get_admin_context()
    if not objects.CellMappingList.get_all(admin):
        _map_cells(admin, paths)
    if network:
        web.serve(network, neutron_stand_in.application)
    application = compute_api.application()

    try:
        scheduler = service.Service.create(
            binary="nova-scheduler", topic=scheduler_rpcapi.RPC_TOPIC
        )
    except SystemExit as refusal:
        raise BadInput(str(refusal)) from None
    scheduler.start()
    signal.signal(signal.SIGHUP, lambda *_: _reload(scheduler))
    service.Service.create(
        binary="nova-conductor", topic=conductor_rpcapi.RPC_TOPIC
    ).start()

    from nova_holistic.sandbox.services import hosts

    # Each host's RPC pool would otherwise grow to the size that the scheduler has set
    # for itself, and thousands of idle threads would stall this process.
    cfg.CONF.set_override("executor_thread_pool_size", _THREADS_PER_HOST)
    gc.freeze()
    gc.enable()
    hosts.prepare(paths, state)
    for host in state.shape.hosts:
        hosts.start(host)
    host_mapping.discover_hosts(admin)
    web.serve(api, application)
    holistic_api.serve(paths, holistic)
    return options.warnings(paths.conf("nova"))


def _map_cells(admin: Any, paths: SandboxPaths) -> None:
    from nova import objects

    cells = {"cell0": objects.CellMapping.CELL0_UUID, "cell1": str(uuid.uuid4())}
    for name, identifier in cells.items():
        objects.CellMapping(
            admin,
            name=name,
            uuid=identifier,
            transport_url="none:///" if name == "cell0" else "fake:/",
            database_connection=config.database_url(paths.database(f"nova_{name}")),
        ).create()


def _reload(scheduler: Any) -> None:
    """Do what oslo.service's launcher does for a scheduler on SIGHUP."""
    from oslo_config import cfg

    cfg.CONF.mutate_config_files()
    scheduler.reset()
