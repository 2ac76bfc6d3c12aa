"""Glance."""

import socket
import sys

from nova_holistic.sandbox.paths import SandboxPaths
from nova_holistic.sandbox.services import web
from nova_holistic.sandbox.state import State


def migrate(paths: SandboxPaths) -> None:
    from glance.cmd import manage

    sys.argv += ["--config-file", str(paths.conf("glance")), "db", "sync"]
    manage.main()


def serve(paths: SandboxPaths, state: State, listener: socket.socket) -> None:
    from glance.wsgi.api import application

    web.serve(listener, application)
