"""Another process of the API: the WSGI application, with Kolla's queue manager."""

import os
import socket
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from nova_holistic.api.limits import THREADS

SERVER = """
import socket, sys, threading
from nova_holistic.api.wsgi import application
from nova_holistic.sandbox.services import web
web.serve(socket.socket(fileno=int(sys.argv[1])), application, int(sys.argv[2]))
threading.Event().wait()
"""


@pytest.fixture
def second_api(cloud):
    """Starts it, told of its threads or not, and returns options for ``send``."""
    node = f"node-{uuid.uuid4().hex[:8]}"
    started = []

    def start(knows_threads):
        env = os.environ | {
            "OS_NOVA_CONFIG_DIR": str(cloud.sandbox.nova_conf.parent),
            "OS_OSLO_MESSAGING_RABBIT__USE_QUEUE_MANAGER": "true",
            "OS_OSLO_MESSAGING_RABBIT__HOSTNAME": node,
            "no_proxy": "127.0.0.1",
        }
        if knows_threads:
            env["OS_HOLISTIC_API__THREADS"] = str(THREADS)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            number = listener.fileno()
            line = [sys.executable, "-c", SERVER, str(number), str(THREADS)]
            # The queue manager reads the process group's leader, which must be alive.
            started.append(
                subprocess.Popen(
                    line, env=env, pass_fds=[number], start_new_session=True
                )
            )
            return {
                "endpoint_override": f"http://127.0.0.1:{listener.getsockname()[1]}"
            }

    yield start
    for process in started:
        process.kill()
        process.wait()
    for file in Path("/dev/shm").glob(f"*{node}*"):
        file.unlink()
