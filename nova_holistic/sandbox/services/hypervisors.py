"""A process for each compute host, forked once Nova is imported.

The parent starts no thread and opens no connection, so it can fork at any time: a
host that is killed starts again.
"""

import functools
import gc
import os
import signal
import time
import traceback
from collections.abc import Callable

from nova import monkey_patch

from nova_holistic.sandbox import production
from nova_holistic.sandbox.errors import SandboxError
from nova_holistic.sandbox.paths import SandboxPaths, write_atomically
from nova_holistic.sandbox.state import State

# Before the rest of Nova is imported, which is why that happens in the functions.
monkey_patch.patch()

_hosts: dict[int, str] = {}


def serve(paths: SandboxPaths, state: State) -> None:
    gc.disable()
    from nova import config, objects
    from oslo_config import cfg
    from oslo_log import log as logging

    from nova_holistic.sandbox.services import options

    conf = paths.conf("hypervisors")
    with options.refused_as_bad_input():
        config.parse_args(["nova"], default_config_files=[str(conf)])
        options.check_values(conf)
    logging.setup(cfg.CONF, "nova")
    objects.register_all()

    from nova_holistic.sandbox.services import hosts

    hosts.prepare(paths, state)
    # The collector would otherwise touch, and so copy, every shared page.
    gc.freeze()
    gc.enable()
    unmapped = [production.NEW_HOST] if state.is_production else []
    # Start it first, so that Nova's first page of hypervisors is the short one.
    _start_hosts(paths, unmapped)
    _start_hosts(paths, state.shape.hosts)
    if os.waitpid(_fork(functools.partial(_discover, unmapped)), 0)[1]:
        raise SandboxError("the hosts could not be mapped to their cell")


def watch(paths: SandboxPaths) -> None:
    while True:
        pid, status = os.wait()
        # Restart only a host that was killed. One that crashed would crash again.
        if os.waitstatus_to_exitcode(status) == -signal.SIGKILL:
            _fork_host(paths, _hosts.pop(pid))


def _start_hosts(paths: SandboxPaths, names: list[str]) -> None:
    for host in names:
        _fork_host(paths, host)
    while not all(paths.ready(host).exists() for host in names):
        time.sleep(0.1)
        if pid := os.waitpid(-1, os.WNOHANG)[0]:
            raise SandboxError(f"host {_hosts[pid]} did not start")


def _fork_host(paths: SandboxPaths, host: str) -> None:
    paths.ready(host).unlink(missing_ok=True)
    _hosts[_fork(functools.partial(_run_host, paths, host))] = host


def _fork(work: Callable[[], None]) -> int:
    if pid := os.fork():
        return pid
    try:
        work()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def _run_host(paths: SandboxPaths, host: str) -> None:
    from oslo_config import cfg

    from nova_holistic.sandbox.services import hosts

    parent = os.getppid()
    cfg.CONF.set_override("host", host)
    if host == production.NEW_HOST:
        # Any scheduler would choose so empty a host, and the conductor would then
        # fail each boot for want of a mapping.
        cfg.CONF.set_override("enable_new_services", False)
    hosts.start(host)
    write_atomically(paths.ready(host), str(os.getpid()))
    # Without its parent, nothing could find this process to stop it.
    while os.getppid() == parent:
        time.sleep(2)


def _discover(unmapped: list[str]) -> None:
    from nova import context, objects
    from nova.objects import host_mapping

    admin = context.get_admin_context()
    host_mapping.discover_hosts(admin)
    # Nova can map only all of a cell's new hosts at once.
    for host in unmapped:
        objects.HostMapping.get_by_host(admin, host).destroy()
        (node,) = objects.ComputeNodeList.get_all_by_host(admin, host)
        node.mapped = 0
        node.save()
