"""Neutron's API, and the reports that each host's Open vSwitch agent would send."""

import os
import socket
import tempfile
import threading
import time
from typing import Any

import sqlalchemy

from nova_holistic.sandbox import config, networks, production
from nova_holistic.sandbox.paths import SandboxPaths
from nova_holistic.sandbox.services import web
from nova_holistic.sandbox.state import State


def migrate(paths: SandboxPaths) -> None:
    from neutron.db.migration.models import head

    state = State.load(paths.state)
    assert state is not None
    # From the models, since Neutron's migrations fail on SQLite and are slow.
    engine = sqlalchemy.create_engine(config.shared_database_url(state, "neutron"))
    with engine.begin() as connection:
        if engine.name == "sqlite":
            connection.exec_driver_sql("PRAGMA synchronous = OFF")
        head.get_metadata().create_all(connection, checkfirst=False)


def serve(paths: SandboxPaths, state: State, listener: socket.socket) -> None:
    os.environ["OS_NEUTRON_CONFIG_FILES"] = str(paths.conf("neutron"))
    # Neutron's workers elect a leader through files there, and leave them behind.
    tempfile.tempdir = str(paths.data)
    from neutron.wsgi.api import application

    web.serve(listener, application)
    threading.Thread(target=_report_agents, args=(paths, state), daemon=True).start()


def _report_agents(paths: SandboxPaths, state: State) -> None:
    """Register the agents, which the REST API cannot do."""
    from neutron_lib import context
    from neutron_lib.plugins import directory

    # Neutron puts each agent's providers under the host's, which Nova creates.
    while not paths.ready("hypervisors" if state.lock else "nova").exists():
        time.sleep(0.2)
    racks: dict[str, str | None] = {
        host: rack for rack, hosts in state.shape.rack_hosts.items() for host in hosts
    }
    if state.is_production:
        racks[production.NEW_HOST] = None
    for host, rack in racks.items():
        report = _report(host, rack)
        directory.get_plugin().create_or_update_agent(
            context.get_admin_context(), report
        )


def _report(host: str, rack: str | None) -> dict[str, Any]:
    bridges = {networks.COMMON_PHYSNET: networks.COMMON_BRIDGE}
    if rack:
        bridges[networks.physnet(rack)] = networks.RACK_BRIDGE
    bandwidth = dict.fromkeys(("egress", "ingress"), networks.BRIDGE_KBPS)
    return {
        "agent_type": "Open vSwitch agent",
        "binary": "neutron-openvswitch-agent",
        "host": host,
        "topic": "N/A",
        "configurations": {
            "bridge_mappings": bridges,
            "tunnel_types": ["vxlan"],
            "extensions": ["qos"],
            "resource_provider_bandwidths": dict.fromkeys(bridges.values(), bandwidth),
            "resource_provider_hypervisors": dict.fromkeys(bridges.values(), host),
            "resource_provider_inventory_defaults": {},
        },
    }
