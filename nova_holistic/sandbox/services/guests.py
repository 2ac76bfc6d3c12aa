"""Stand-ins for the guests' agents, which run Heat's software deployments.

The scripts run on this machine, as the sandbox's user. Whatever address a server's
data gives, its agent calls only the sandbox's own Keystone and Heat.
"""

import email
import json
import logging
import os
import shlex
import shutil
import subprocess
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from keystoneauth1 import exceptions, session
from keystoneauth1.identity import v3

from nova_holistic.sandbox.paths import SandboxPaths
from nova_holistic.sandbox.state import State

LOG = logging.getLogger(__name__)

_POLL_SECONDS = 1


def serve(paths: SandboxPaths, state: State) -> None:
    threading.Thread(target=_start_agents, args=(paths, state), daemon=True).start()


def _start_agents(paths: SandboxPaths, state: State) -> None:
    """Start an agent for each guest. The hypervisors keep one file for each."""
    known: set[Path] = set()
    while True:
        files = set(paths.guests.glob("*.json"))
        for file in files - known:
            threading.Thread(target=_run_agent, args=(file, state), daemon=True).start()
        known = files
        time.sleep(0.2)


def _run_agent(file: Path, state: State) -> None:
    home = file.with_suffix("")
    try:
        guest = json.loads(file.read_text())
        if not (login := _login(guest["user_data"])):
            return
        home.mkdir()
        _script(home / "hostname", f"#!/bin/sh\necho {shlex.quote(guest['name'])}\n")
        heat, done = _Resource(state, login), set()
        while file.exists():
            try:
                for each in heat.call("GET", "metadata")["metadata"]["deployments"]:
                    if each["id"] not in done:
                        done.add(each["id"])
                        _deploy(state, home, each)
            except exceptions.ClientException as error:
                LOG.warning("%s: %s", guest["name"], error)
            time.sleep(_POLL_SECONDS)
    finally:
        shutil.rmtree(home, ignore_errors=True)


def _login(user_data: str) -> Mapping[str, str] | None:
    for part in email.message_from_string(user_data).walk():
        if part.get_filename() == "cfn-init-data":
            data = json.loads(str(part.get_payload()))
            return data.get("os-collect-config", {}).get("heat") or None
    return None


def _deploy(state: State, home: Path, deployment: Mapping[str, Any]) -> None:
    """Run a deployment and signal its result, like heat-agents' script hook."""
    inputs = {each["name"]: each.get("value") for each in deployment["inputs"]}
    path = home / deployment["id"]
    env = {
        name: value if isinstance(value, str) else json.dumps(value)
        for name, value in inputs.items()
    }
    env |= {"PATH": f"{home}:{os.defpath}", "heat_outputs_path": f"{path}.out"}
    _script(path, deployment["config"])
    ran = subprocess.run(
        ["/bin/sh", "-c", 'exec "$0"', path],
        env=env,
        cwd=home,
        capture_output=True,
        text=True,
        errors="replace",
    )
    outputs = {
        each["name"]: file.read_text()
        for each in deployment["outputs"]
        if (file := Path(f"{path}.out.{each['name']}")).exists()
    }
    report = {
        "deploy_stdout": ran.stdout,
        "deploy_stderr": ran.stderr,
        "deploy_status_code": ran.returncode,
    }
    login = {name.removeprefix("deploy_"): value for name, value in env.items()}
    _Resource(state, login).call("POST", "signal", outputs | report)


def _script(path: Path, text: str) -> None:
    # Write it from a child. If this process had it open while another thread forks,
    # running it could fail with ETXTBSY.
    write = ["/bin/sh", "-c", 'cat >"$0" && chmod 700 "$0"', str(path)]
    subprocess.run(write, input=text.encode(), check=True)


class _Resource:
    """Calls Heat about one resource, as the user that Heat has made for it."""

    def __init__(self, state: State, login: Mapping[str, str]) -> None:
        auth = v3.Password(
            state.url("keystone"),
            user_id=login["user_id"],
            password=login["password"],
            project_id=login["project_id"],
        )
        self._session = session.Session(auth=auth, redirect=False)
        self._url = state.url("heat") + quote(
            f"/{login['project_id']}/stacks/{login['stack_id']}"
            f"/resources/{login['resource_name']}"
        )

    def call(self, method: str, path: str, body: Any = None) -> Any:
        return self._session.request(f"{self._url}/{path}", method, json=body).json()
