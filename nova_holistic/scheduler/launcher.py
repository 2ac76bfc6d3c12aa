"""``nova-scheduler-holistic``: Nova's own scheduler command, with a driver."""


def main() -> None:
    # First, because it chooses between threads and eventlet as it is imported.
    from nova.cmd import scheduler

    from nova_holistic.scheduler import drivers

    drivers.install()
    scheduler.main()
