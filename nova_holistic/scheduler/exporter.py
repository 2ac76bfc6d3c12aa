"""Serves the sum of the metrics of all the workers of one scheduler.

A background thread in each worker writes that worker's metrics to a file. Any worker
answers a scrape by adding up the files.

prometheus_client's multiprocess mode is avoided on purpose. It writes each count to a
memory-mapped file in the thread that is scheduling. If the disk is full, that write
kills the worker with SIGBUS, and also each worker that replaces it.
"""

import os
import shutil
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler

import prometheus_client as prometheus
from oslo_log import log as logging
from prometheus_client.exposition import ThreadingWSGIServer
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.registry import Collector

from nova_holistic.model.errors import ConfigurationError

LOG = logging.getLogger(__name__)

#: Seconds between writes.
_WRITE_SECONDS = 2
#: A worker that has not written for so many seconds is considered dead.
_DEAD_SECONDS = 60


def _family(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


class _SilentHandler(WSGIRequestHandler):
    timeout = 10

    def log_message(self, *_: Any) -> None:
        pass


class _SharedPortServer(ThreadingWSGIServer):
    allow_reuse_port = True

    def __init__(self, address: str, port: int) -> None:
        self.address_family = _family(address)
        super().__init__((address, port), _SilentHandler)


class Exporter(Collector):
    """Create it before the workers fork, and call ``start`` in each worker."""

    def __init__(self, state_path: str, address: str, port: int) -> None:
        self._where = address, port
        self._folder = Path(state_path, f"holistic-metrics-{port}")
        try:
            # Bind once without SO_REUSEPORT, to detect another program on this port.
            socket.create_server(self._where, family=_family(address)).close()
            shutil.rmtree(self._folder, ignore_errors=True)
            self._folder.mkdir(parents=True)
        except OSError as error:
            raise ConfigurationError(f"Cannot serve metrics: {error}") from None

    def start(self, registry: prometheus.CollectorRegistry) -> None:
        server = _SharedPortServer(*self._where)
        all_workers = prometheus.CollectorRegistry()
        all_workers.register(self)
        server.set_app(prometheus.make_wsgi_app(all_workers))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        threading.Thread(
            target=self._keep_writing, args=[registry], daemon=True
        ).start()

    def _keep_writing(self, registry: prometheus.CollectorRegistry) -> None:
        # A dead worker's file stays, or the counters would fall.
        path = str(self._folder / f"{os.getpid()}-{uuid.uuid4().hex}.prom")
        while True:
            try:
                prometheus.write_to_textfile(path, registry)
            except OSError as error:
                LOG.warning("Cannot write the metrics: %s", error)
            time.sleep(_WRITE_SECONDS)

    def collect(self) -> Iterator[prometheus.Metric]:
        families: dict[str, prometheus.Metric] = {}
        totals: dict[tuple[str, str, tuple[tuple[str, str], ...]], float] = {}
        for path in self._folder.glob("*.prom"):
            is_dead = time.time() - path.stat().st_mtime > _DEAD_SECONDS
            for family in text_string_to_metric_families(path.read_text()):
                is_gauge = family.type == "gauge"
                if family.name.endswith("_created") or (is_gauge and is_dead):
                    continue
                for name, labels, value, *_ in family.samples:
                    key = (family.name, name, tuple(labels.items()))
                    totals[key] = (max if is_gauge else sum)(
                        [totals.get(key, 0), value]
                    )
                family.samples = []
                families.setdefault(family.name, family)
        for (family_name, name, pairs), total in totals.items():
            families[family_name].add_sample(name, dict(pairs), total)
        yield from families.values()
