"""Run Tempest's server-group and multinode tests against a temporary sandbox."""

import argparse
import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from nova_holistic.sandbox.client import Client
from nova_holistic.sandbox.control import Sandbox
from nova_holistic.sandbox.errors import SandboxError
from nova_holistic.sandbox.full.control import FullSandbox
from tests.tempest import configuration

TESTS = (
    r"^tempest\.api\.compute\."
    r"(servers\.test_server_group|admin\.test_servers_on_multinodes)\."
)


def run_tempest(program, sandbox, directory):
    """Return Tempest's exit status and its totals, such as ``{"Passed": 3}``."""
    conf = directory / "tempest.conf"
    configuration.write(conf, sandbox.env("admin"))
    # OS_* would override tempest.conf, and a proxy cannot reach the loopback.
    env = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("OS_") and not name.lower().endswith("_proxy")
    }
    env["PATH"] = os.pathsep.join([str(program.parent), *os.get_exec_path()])
    command = [program, "run", "--config-file", conf, "--serial", "--regex", TESTS]
    totals = {}
    with subprocess.Popen(
        command, cwd=directory, env=env, stdout=subprocess.PIPE, text=True
    ) as tempest:
        for line in tempest.stdout:
            print(line, end="", flush=True)
            if total := re.fullmatch(r" - ([\w ]+): (\d+)\n", line):
                totals[total[1]] = int(total[2])
    return tempest.returncode, totals


def count_providers(sandbox):
    listing = Client(sandbox.env("admin")).placement.get("/resource_providers")
    return len(listing.json()["resource_providers"])


def count_servers(sandbox):
    """How many Tempest booted. It has deleted them by now."""
    query = {"all_tenants": True, "deleted": True}
    listing = Client(sandbox.env("admin")).compute.get("/servers", params=query)
    return len(listing.json()["servers"])


def count_placements(logs):
    """How many the holistic driver placed: only it logs these lines."""
    text = "".join(log.read_text() for log in logs)
    decisions = re.findall(r"Placed on (.+?) by ", text)
    return sum(len(hosts.split(",")) for hosts in decisions)


def check(program, sandbox, logs, directory):
    """Run the tests; return what went wrong, if anything."""
    # Tempest would blame the scheduler for the hosts that are missing.
    if count_providers(sandbox) != len(configuration.SHAPE.hosts):
        return "Some of the sandbox's hosts are not in Placement."
    status, totals = run_tempest(program, sandbox, directory)
    if status or not totals.get("Passed"):
        return "Tempest failed."
    if totals["Skipped"]:
        return "Tempest skipped tests."
    servers, placements = count_servers(sandbox), count_placements(logs)
    print(f"Servers: {servers}. Placements by the holistic driver: {placements}.")
    if not servers or placements != servers + configuration.MOVES:
        return "The holistic driver did not make every placement."
    return None


def main():
    parser = argparse.ArgumentParser("python -m tests.tempest", description=__doc__)
    parser.add_argument(
        "--light",
        action="store_true",
        help="use the light sandbox, which needs neither MariaDB nor RabbitMQ",
    )
    parser.add_argument(
        "--tempest",
        type=Path,
        default=Path(sys.executable).with_name("tempest"),
        metavar="PATH",
        help="Tempest's command (default: the one in this Python environment)",
    )
    arguments = parser.parse_args()
    program = arguments.tempest.absolute()
    if not program.is_file():
        parser.error(f"there is no {program}; use tox -e tempest, or --tempest")

    # The sandbox's services outlive this process unless it unwinds.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="tempest-") as name:
        directory = Path(name)
        if arguments.light:
            sandbox = Sandbox(directory / "cloud")
            logs, options = [sandbox.nova_log], {}
        else:
            sandbox = FullSandbox(directory / "cloud")
            # Files, so that Redis need not be installed.
            logs, options = sandbox.scheduler_logs, {"lock": "file"}
        try:
            sandbox.up(
                configuration.SHAPE, configuration.NOVA_SETTINGS, print, **options
            )
            return check(program, sandbox, logs, directory)
        except SandboxError as error:
            return str(error)
        finally:
            sandbox.down()


if __name__ == "__main__":
    sys.exit(main())
