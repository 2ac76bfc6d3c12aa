"""The reply queues of our RPC clients, under Kolla's and Helm's options."""

import subprocess
import sys
import uuid
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

#: Each prints the names of reply queues. No broker is needed for that.
API = """
import os, sys
from nova_holistic.api import command, scheduler
conf = command.configure(sys.argv[1:])
driver = scheduler.SchedulerClient(conf)._client.transport._driver
for _ in range(2):
    if not os.fork():
        print(driver._get_reply_queue_name(), flush=True)
        os._exit(0)
    os.wait()
os.close(1)
sys.stdin.read()
"""
STATUS = """
import sys
from nova_holistic.scheduler import launcher
launcher.import_nova()
from nova import rpc
from nova_holistic.scheduler import status
status.configure(sys.argv[1:])
print(rpc.TRANSPORT._driver._get_reply_queue_name())
"""


@pytest.fixture
def node():
    name = f"node-{uuid.uuid4().hex[:8]}"
    yield name
    for file in Path("/dev/shm").glob(f"*{name}*"):
        file.unlink()


@pytest.fixture
def start(node, tmp_path):
    conf = tmp_path / "nova.conf"
    conf.write_text(f"""
[DEFAULT]
transport_url = rabbit://127.0.0.1:1/
state_path = {tmp_path}
[oslo_concurrency]
lock_path = $state_path
[oslo_messaging_rabbit]
use_queue_manager = true
hostname = {node}
processname = nova-api
rabbit_quorum_queue = true
rabbit_transient_quorum_queue = true
""")
    started = []

    def start(program):
        process = subprocess.Popen(
            [sys.executable, "-c", program, f"--config-file={conf}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        started.append(process)
        return process.stdout.read().split()

    yield start
    for process in started:
        process.communicate()


def test_each_worker_of_each_api_on_a_node_has_a_queue_of_its_own(start, node):
    queues = start(API) + start(API)

    assert len(set(queues)) == 4
    assert all(each.startswith(f"reply_{node}:nova-holistic-api") for each in queues)


def test_the_status_command_takes_no_services_queue(start, node):
    (queue,) = start(STATUS)

    assert node not in queue
    assert not list(Path("/dev/shm").glob(f"*{node}*"))
