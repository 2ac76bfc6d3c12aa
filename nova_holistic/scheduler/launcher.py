"""``nova-scheduler-holistic``: Nova's own scheduler command, with a driver."""

import os
import sys
from typing import Any


def import_nova() -> Any:
    """Call this first: Nova chooses between threads and eventlet as it is imported."""
    from nova.cmd import scheduler

    return scheduler


def take_novas_name() -> None:
    """oslo.config finds nova-scheduler.conf and nova-scheduler.conf.d by this name."""
    sys.argv[0] = os.path.join(os.path.dirname(sys.argv[0]), "nova-scheduler")


def main() -> None:
    scheduler = import_nova()
    from nova_holistic.scheduler import drivers

    drivers.install()
    take_novas_name()
    scheduler.main()
