"""A real Prometheus, and a web server for it and for the scheduler to poll."""

import contextlib
import http.server
import threading

import pytest
import requests

from tests.servers import eventually, free_port, serve

CONFIG = """
scrape_configs:
  - job_name: ceilometer
    scrape_interval: 200ms
    static_configs: [{{targets: ["{target}"]}}]
  - job_name: pushgateway
    scrape_interval: 200ms
    honor_labels: true
    static_configs: [{{targets: ["{gateway}"]}}]
"""


class Site:
    """Serves ``pages``: text, a function that gives it, or a status."""

    def __init__(self, stack):
        self.pages = pages = {}

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                page = pages.get(self.path.partition("?")[0], 404)
                page = page() if callable(page) else page
                self.send_response(page if isinstance(page, int) else 200)
                # For when it stands in for Keystone.
                self.send_header("X-Subject-Token", "token")
                self.end_headers()
                self.wfile.write(str(page).encode())

            def do_POST(self):
                self.rfile.read(int(self.headers["Content-Length"]))
                self.do_GET()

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
        port = free_port()
        self._gateway = f"127.0.0.1:{port}"
        command = [
            *("prometheus-pushgateway", "--persistence.file="),
            f"--web.listen-address={self._gateway}",
        ]
        stack.enter_context(serve(command, folder, port))
        (folder / "prometheus.yml").write_text(
            CONFIG.format(target=self.site.address, gateway=self._gateway)
        )
        port = free_port()
        command = [
            *("prometheus", "--config.file=prometheus.yml"),
            *(f"--web.listen-address=127.0.0.1:{port}", "--storage.tsdb.path=data"),
        ]
        stack.enter_context(serve(command, folder, port))
        self.url = f"http://127.0.0.1:{port}"

    def push(self, group, server, memory, cpu):
        """As Ceilometer's ``prometheus://`` publisher does: in MiB and nanoseconds."""
        labels = f'{{resource_id="{server}", user_id="u", project_id="p"}}'
        text = (
            f"# TYPE memory_usage gauge\nmemory_usage{labels} {memory}\n"
            f"# TYPE cpu counter\ncpu{labels} {cpu}\n"
        )
        with requests.Session() as http:
            http.trust_env = False
            url = f"http://{self._gateway}/metrics/job/openstack-telemetry{group}"
            http.post(url, text).raise_for_status()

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
    with contextlib.ExitStack() as stack:
        yield Metering(stack, tmp_path_factory.mktemp("prometheus"))
