"""Use a sandbox's Nova from the inside, as a benchmark of the scheduler must."""

import os
import sys

from nova_holistic.sandbox import sqlite
from nova_holistic.sandbox.control import Sandbox


def attach(sandbox: Sandbox) -> None:
    """Configure Nova in this process for the sandbox's databases and Placement.

    Call it once, before importing a scheduler manager. RPC is set up but reaches
    only this process, so a manager made here hears of no later change to aggregates
    or to the servers on a host. Logging is left to the caller.
    """
    sandbox.env()  # Raises unless the sandbox is up.
    os.environ["no_proxy"] = ",".join(
        filter(None, [os.environ.get("no_proxy"), "127.0.0.1"])
    )
    os.environ["OS_NOVA_DISABLE_EVENTLET_PATCHING"] = "true"
    from nova import monkey_patch

    # A second choice of backend would be refused, or come too late.
    if sys.modules.keys().isdisjoint({"nova.service", "eventlet"}):
        monkey_patch.patch()

    from nova import config, objects
    from oslo_config import cfg

    from nova_holistic.conf import queues
    from nova_holistic.scheduler import drivers

    sqlite.install()
    drivers.install()
    # Or this process could take the replies that are meant for Nova's API.
    queues.name_at_random(cfg.CONF)
    config.parse_args(["nova"], default_config_files=[str(sandbox.nova_conf)])
    objects.register_all()
