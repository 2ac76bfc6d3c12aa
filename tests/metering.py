"""A real Prometheus, and a web server for it and for the scheduler to poll."""

import contextlib
import http.server
import os
import shutil
import socket
import subprocess
import threading
import time

import pytest
import requests

CONFIG = """
scrape_configs:
  - job_name: ceilometer
    scrape_interval: 200ms
    static_configs: [{{targets: ["{target}"]}}]
"""


def eventually(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"{what} never came about"
        time.sleep(0.1)
    return found


class Site:
    """Serves ``pages``: text, a function that gives it, or a status."""

    def __init__(self, stack):
        self.pages = pages = {}

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                page = pages.get(self.path.partition("?")[0], 404)
                page = page() if callable(page) else page
                self.send_response(page if isinstance(page, int) else 200)
                self.end_headers()
                self.wfile.write(str(page).encode())

            def log_message(self, *args):
                pass

        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        stack.callback(server.server_close)
        stack.callback(server.shutdown)
        self.address = f"127.0.0.1:{server.server_port}"
        self.url = f"http://{self.address}"


class Metering:
    def __init__(self, stack, folder):
        self.site, self._serial = Site(stack), 0
        (folder / "prometheus.yml").write_text(CONFIG.format(target=self.site.address))
        with socket.create_server(("127.0.0.1", 0)) as probe:
            address = f"127.0.0.1:{probe.getsockname()[1]}"
        process = subprocess.Popen(
            [
                *("prometheus", "--config.file=prometheus.yml"),
                *(f"--web.listen-address={address}", "--storage.tsdb.path=data"),
            ],
            cwd=folder,
            stderr=stack.enter_context((folder / "log").open("w")),
        )
        stack.callback(process.wait)
        stack.callback(process.kill)
        self.url = f"http://{address}"

    def report(self, memory, more=lambda: ""):
        """Serve readings in Ceilometer's place, and wait until they are scraped."""
        self._serial += 1
        lines = [
            f'ceilometer_memory_usage{{resource="{s}"}} {n}' for s, n in memory.items()
        ]
        text = "\n".join([*lines, f"serial {self._serial}", ""])
        self.site.pages["/metrics"] = lambda: text + more()
        eventually(self._is_scraped, "a scrape")

    def _is_scraped(self):
        query = {"query": f"serial == {self._serial}"}
        with requests.Session() as http, contextlib.suppress(requests.ConnectionError):
            http.trust_env = False
            reply = http.get(f"{self.url}/api/v1/query", params=query)
            return reply.ok and reply.json()["data"]["result"]


@pytest.fixture(scope="session")
def metering(tmp_path_factory):
    if not shutil.which("prometheus"):
        is_required = os.environ.get("NOVA_HOLISTIC_REQUIRE_FULL") == "1"
        (pytest.fail if is_required else pytest.skip)(
            "needs: apt-get install prometheus"
        )
    with contextlib.ExitStack() as stack:
        yield Metering(stack, tmp_path_factory.mktemp("prometheus"))
