"""Real lock services, and a link to them that a test can cut."""

import contextlib
import os
import socket
import threading

import pytest

from tests.servers import free_port, serve

COMMANDS = {
    "etcd": "etcd --data-dir data --listen-client-urls http://127.0.0.1:{port} "
    "--advertise-client-urls http://127.0.0.1:{port} "
    "--listen-peer-urls http://127.0.0.1:{peer}",
    "redis": "redis-server --bind 127.0.0.1 --port {port}",
    "memcached": "memcached -l 127.0.0.1 -p {port} -u nobody",
    "mysql": "mariadbd --no-defaults --datadir={folder} --tmpdir={folder} --socket=s "
    "--bind-address=127.0.0.1 --port={port} --skip-grant-tables --skip-innodb "
    "--default-storage-engine=memory" + (" --user=root" if os.geteuid() == 0 else ""),
}
URLS = {
    "etcd": "etcd3+http://127.0.0.1:{port}?api_version=v3&lock_timeout={lease}",
    "redis": "redis://127.0.0.1:{port}?lock_timeout={lease}",
    "memcached": "memcached://127.0.0.1:{port}?lock_timeout={lease}",
    "mysql": "mysql://me@127.0.0.1:{port}/information_schema",
}


class Backend:
    def __init__(self, kind, port):
        self.kind, self.port = kind, port

    def url(self, lease=60):
        return URLS[self.kind].format(port=self.port, lease=lease)


class Link(Backend):
    """Relays connections, and drops them while it is cut."""

    def __init__(self, backend):
        self._listener = socket.create_server(("127.0.0.1", 0))
        super().__init__(backend.kind, self._listener.getsockname()[1])
        self._target, self._sockets, self._is_cut = backend.port, [], False
        self.refusals = 0
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        self._is_cut = True
        while self._sockets:
            _hang_up(self._sockets.pop())

    def mend(self):
        self._is_cut = False

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                far = socket.create_connection(("127.0.0.1", self._target))
                self._sockets += [near, far]
                if self._is_cut:
                    self.refusals += 1
                    self.cut()
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=_relay, args=ends, daemon=True).start()


def _relay(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(2**16):
            sink.sendall(data)
    _hang_up(sink)


def _hang_up(connection):
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


@pytest.fixture(scope="package", params=COMMANDS)
def backend(request, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp(request.param), free_port()
    command = [
        word.format(port=port, peer=free_port(), folder=folder)
        for word in COMMANDS[request.param].split()
    ]
    with pytest.MonkeyPatch.context() as patch, serve(command, folder, port):
        patch.setenv("no_proxy", "127.0.0.1")
        yield Backend(request.param, port)


@pytest.fixture
def link(backend):
    return Link(backend)
