"""Starting the schedulers that several parts use, unless they are running."""

from benchmarks.bench import OURS, STOCK, Bench
from benchmarks.bulk.caller import SMALL
from benchmarks.speed.timing import Boots


def start_stock(bench: Bench) -> None:
    if not bench.is_running(STOCK):
        bench.start(STOCK)
        bench.warm_stock(SMALL)


def start_with_hardware_filters(bench: Bench) -> None:
    """Start ours with the filters for NUMA and PCI, and have it place one server.

    Stock is never given them. It would run them on 1,000 hosts for each plain boot.
    """
    from nova.conf import CONF

    usual = CONF.filter_scheduler.enabled_filters
    filters = ",".join([*usual, "NUMATopologyFilter", "PciPassthroughFilter"])
    settings = {"filter_scheduler.enabled_filters": filters}
    if not bench.is_running(OURS, settings):
        bench.start(OURS, settings)
        Boots(bench, bench.caller.order).uncounted()
