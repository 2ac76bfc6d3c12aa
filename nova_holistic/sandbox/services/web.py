"""Serve a WSGI application on an inherited socket."""

import socket
import threading
from typing import Any

from cheroot import wsgi


class _Gateway(wsgi.Gateway_10):
    """Keep a connection usable after an image upload."""

    def respond(self) -> None:
        body = self.req.rfile
        # Glance closes the request's body, which in cheroot closes the socket.
        body.close = lambda: None
        super().respond()
        if self.req.chunked_read and body.closed:
            list(body.read_trailer_lines())


class _InheritedSocketServer(wsgi.Server):
    # Closing an idle connection races with the client that is about to reuse it.
    keep_alive_conn_limit = 1000

    def __init__(self, listener: socket.socket, application: Any, threads: int) -> None:
        super().__init__(
            listener.getsockname(),
            application,
            numthreads=threads,
            request_queue_size=1024,
            timeout=3600,
        )
        self.gateway = _Gateway
        self._listener = listener

    def bind(self, family: Any, type: Any, proto: int = 0) -> socket.socket:
        self._listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket = self._listener
        return self._listener


def serve(listener: socket.socket, application: Any, threads: int = 16) -> None:
    """Serve from other threads until the process ends."""
    server = _InheritedSocketServer(listener, application, threads)
    server.prepare()
    threading.Thread(target=server.serve, daemon=True).start()
