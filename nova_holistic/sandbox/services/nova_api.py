"""Nova's API alone, and Nova's databases in MariaDB, for the full sandbox."""

import os
import socket
import uuid

from nova import monkey_patch

from nova_holistic.sandbox.paths import SandboxPaths
from nova_holistic.sandbox.services import neutron_stand_in, web
from nova_holistic.sandbox.state import State

# Before the rest of Nova is imported, which is why that happens in the functions.
monkey_patch.patch()

# Nova fills this in from nova.conf, so the cached mappings suit any sandbox.
SAME_SERVER = "{scheme}://{username}:{password}@{hostname}:{port}/"


def migrate(paths: SandboxPaths) -> None:
    from nova import config, context, objects
    from nova.db import migration

    state = State.load(paths.state)
    assert state is not None
    # Not nova.conf: the cached schemas must not depend on the user's settings.
    os.environ["OS_API_DATABASE__CONNECTION"] = state.database_url("nova_api")
    os.environ["OS_DATABASE__CONNECTION"] = state.database_url("nova_cell1")
    os.environ["OS_DEFAULT__TRANSPORT_URL"] = "fake:/"
    config.parse_args(["nova"], default_config_files=[])
    objects.register_all()
    migration.db_sync(database="api")
    migration.db_sync(database="main")
    cells = {"cell0": objects.CellMapping.CELL0_UUID, "cell1": str(uuid.uuid4())}
    for name, identifier in cells.items():
        objects.CellMapping(
            context.get_admin_context(),
            name=name,
            uuid=identifier,
            transport_url="none:///" if name == "cell0" else SAME_SERVER,
            database_connection=f"{SAME_SERVER}nova_{name}",
        ).create()


def serve(
    paths: SandboxPaths,
    state: State,
    api: socket.socket,
    network: socket.socket | None = None,
) -> list[str]:
    """Start the API, and return warnings about nova.conf."""
    from nova_holistic.sandbox.services import compute_api, options
    from nova_holistic.scheduler import drivers

    # For its options, which are checked here on every service's behalf.
    drivers.install()
    compute_api.configure(paths.conf("nova"))
    if network:
        web.serve(network, neutron_stand_in.application)
    web.serve(api, compute_api.application())
    return options.warnings(paths.conf("nova"))
