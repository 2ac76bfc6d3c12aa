"""Heat's API and engine, in one process."""

import os
import socket
import sys

from oslo_service import backend

from nova_holistic.sandbox.paths import SandboxPaths
from nova_holistic.sandbox.services import web
from nova_holistic.sandbox.state import State

backend.init_backend(backend.BackendType.THREADING)


def migrate(paths: SandboxPaths) -> None:
    from heat.cmd import manage

    state = State.load(paths.state)
    assert state is not None
    os.environ["OS_DATABASE__CONNECTION"] = state.database_url("heat")
    sys.argv += ["--config-file", os.devnull, "db_sync"]
    manage.main()


def serve(paths: SandboxPaths, state: State, listener: socket.socket) -> None:
    sys.argv += ["--config-file", str(paths.conf("heat"))]
    from heat.wsgi.api import application

    # isort: split
    # Only now, since the API forgets the options that were read before it.
    from heat.engine import service
    from heat.rpc.api import ENGINE_TOPIC

    service.EngineService("heat", ENGINE_TOPIC).start()
    web.serve(listener, application)
