"""Glance."""

import socket
import sys

from nova_holistic.sandbox.layout import Layout
from nova_holistic.sandbox.services import web
from nova_holistic.sandbox.state import State


def migrate(layout: Layout) -> None:
    from glance.cmd import manage

    sys.argv += ["--config-file", str(layout.conf("glance")), "db", "sync"]
    manage.main()


def serve(layout: Layout, state: State, listener: socket.socket) -> None:
    from glance.wsgi.api import application

    web.serve(listener, application)
