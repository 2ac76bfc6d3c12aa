"""nova-holistic-api, beside Nova's API: a light sandbox's queue is in that process."""

import socket

from nova_holistic.api import application, command
from nova_holistic.model.errors import ConfigurationError
from nova_holistic.sandbox.errors import BadInput
from nova_holistic.sandbox.paths import SandboxPaths
from nova_holistic.sandbox.services import web


def serve(paths: SandboxPaths, listener: socket.socket) -> None:
    conf = command.configure([f"--config-file={paths.conf('nova')}"])
    try:
        threads = command.own_threads(conf)
        web.serve(listener, application.create(conf), threads)
    except ConfigurationError as error:
        raise BadInput(str(error)) from None
