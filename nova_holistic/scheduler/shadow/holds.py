"""The only boots that we place in shadow mode: those on room that is still held."""

from collections.abc import Sequence
from typing import Any

from oslo_log import log as logging

from nova_holistic.scheduler.patterns import growth
from nova_holistic.scheduler.request import hints_of
from nova_holistic.scheduler.worker import Worker

LOG = logging.getLogger(__name__)


def takes_hold(worker: Worker, spec: Any, servers: Sequence[str]) -> bool:
    """Whether it boots on room that was held before the switch to shadow mode.

    Nova would find that room taken, or claim it twice.
    """
    try:
        stated = spec.scheduler_hints if "scheduler_hints" in spec else None
        token = stated and hints_of(spec, worker.settings).hold
        if not token or len(servers) != 1:
            return False
        hold = growth.hold_of(worker.records, token, servers[0], is_boot=True)
        if not (hold and hold.is_held and hold.server in (None, servers[0])):
            return False
        pattern = worker.records.pattern(hold.pattern)
        return bool(pattern and pattern.project == spec.project_id)
    except Exception:
        LOG.exception("Cannot look for the server's hold, so Nova will place it")
        return False
