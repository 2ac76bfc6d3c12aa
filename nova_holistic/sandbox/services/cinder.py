"""Cinder's API, scheduler and volume services, in one process."""

import functools
import os
import socket
import sys

from nova_holistic.sandbox.full.extras import BACK_ENDS, CLUSTERED
from nova_holistic.sandbox.paths import SandboxPaths
from nova_holistic.sandbox.services import web
from nova_holistic.sandbox.state import State

os.environ["OS_CINDER_DISABLE_EVENTLET_PATCHING"] = "true"


def migrate(paths: SandboxPaths) -> None:
    from cinder.cmd import manage

    state = State.load(paths.state)
    assert state is not None
    os.environ["OS_DATABASE__CONNECTION"] = state.database_url("cinder")
    sys.argv += ["--config-file", os.devnull, "db", "sync"]
    manage.main()


def serve(paths: SandboxPaths, state: State, listener: socket.socket) -> None:
    from cinder import monkey_patch

    monkey_patch.patch()
    sys.argv += ["--config-file", str(paths.conf("cinder"))]
    from cinder import context, service
    from cinder.wsgi.api import application

    managers = []
    for name in BACK_ENDS:
        volumes = service.Service.create(
            host=f"cinder@{name}",
            service_name=name,
            binary="cinder-volume",
            cluster=CLUSTERED.get(name),
        )
        volumes.start()
        managers.append(volumes.manager)
    service.Service.create(binary="cinder-scheduler").start()
    for manager in managers:
        manager.driver.announce = functools.partial(
            manager.publish_service_capabilities, context.get_admin_context()
        )
        manager.driver.announce()
    web.serve(listener, application)
