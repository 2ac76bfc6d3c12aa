import contextlib
import os
import shutil
import time
from functools import partial

import psutil
import pytest

from tests import plugins
from tests.e2e.harness import BASE_SETTINGS, Cloud
from tests.metering import eventually

#: tox sets this for the schedulers. The sandbox's other services stay on threads.
ON_EVENTLET = os.environ.get("NOVA_HOLISTIC_TEST_BACKEND") == "eventlet"
# Once it has drained, a worker of Nova 33 sleeps this long for nothing.
SETTINGS = BASE_SETTINGS | {"DEFAULT.manager_shutdown_timeout": "0"}


class FullCloud(Cloud):
    """Two schedulers on MariaDB and RabbitMQ, with the compute's late check off."""

    def __init__(self, sandbox, folder):
        super().__init__(sandbox)
        self._rendezvous = folder / "rendezvous"
        self._fatal = folder / "fatal"
        self._env = {
            "PYTHONPATH": str(plugins.install_obstacles(folder)),
            "RENDEZVOUS": str(self._rendezvous),
            "FATAL": str(self._fatal),
            "OS_NOVA_DISABLE_EVENTLET_PATCHING": str(not ON_EVENTLET),
        }
        self.forget_settings()

    @property
    def _logs(self):
        return [*self.sandbox.scheduler_logs, self.sandbox.conductor_log]

    def configure(self, settings, lock=None):
        if (settings, lock) != self._settings:
            self.forget_settings()
            self.sandbox.restart_schedulers(SETTINGS | settings, lock, self._env)
            self._settings = (settings, lock)
        self._start_log()

    @contextlib.contextmanager
    def racing(self):
        """Make the next two decisions finish their plans before either claims."""
        self._rendezvous.mkdir()
        try:
            yield
        finally:
            shutil.rmtree(self._rendezvous)

    def is_anyone_waiting(self):
        return any(self._rendezvous.iterdir())

    @contextlib.contextmanager
    def dying(self):
        """The next worker to claim is killed as it verifies. Leaving waits for that."""
        self._fatal.touch()
        yield
        eventually(lambda: not self._fatal.exists(), "the worker's death")

    @contextlib.contextmanager
    def stalled(self):
        """Suspend every worker, heartbeats and all."""
        with contextlib.ExitStack() as suspended:
            for worker in map(psutil.Process, self.sandbox.worker_pids()):
                worker.suspend()
                suspended.callback(worker.resume)
            yield

    def act_at_once(self, servers, action, body=None):
        def start(server):
            self.admin.compute.post(
                f"/servers/{server['id']}/action", json={action: body}
            )
            return [server["id"]]

        return self.burst(*(partial(start, server) for server in servers))

    def await_log(self, text, times=1, unless=lambda: False):
        deadline = time.monotonic() + 120
        while self.log.count(text) < times:
            assert time.monotonic() < deadline and not unless(), (
                f"{text!r} was never logged"
            )
            time.sleep(0.1)


@pytest.fixture(scope="package")
def running_full_cloud(full_sandbox, tmp_path_factory):
    yield FullCloud(full_sandbox, tmp_path_factory.mktemp("obstacles"))
    full_sandbox.restart_schedulers(BASE_SETTINGS)


@pytest.fixture
def cloud(running_full_cloud, request):
    mark = request.node.get_closest_marker("settings") or pytest.mark.settings({}).mark
    running_full_cloud.configure(*mark.args, **mark.kwargs)
    yield running_full_cloud
    running_full_cloud.clean()
