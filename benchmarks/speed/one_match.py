"""Finding the one host that has what a request needs."""

import time
from collections.abc import Iterator

from benchmarks.bench import OURS, Bench, Figure
from benchmarks.bulk import realistic
from benchmarks.bulk.caller import SMALL
from benchmarks.bulk.nodes import USUAL_SIZE, Amounts, BulkNode
from benchmarks.speed import schedulers

#: Two of the index's refreshes.
_WAIT_SECONDS = 11


def measure(bench: Bench) -> Iterator[Figure]:
    """The hosts are new. Each figure is of the first request that needs one."""
    schedulers.start_with_hardware_filters(bench)
    caller = bench.caller
    vcpus = max(model.size.vcpus for model in realistic.MIX) + 1
    # Each is nearly full, so that the weighers do not favour it.
    used = Amounts(*(amount * 9 // 10 for amount in USUAL_SIZE))
    wide = USUAL_SIZE._replace(vcpus=used.vcpus + vcpus)
    roomy = BulkNode("room", "new-rack", "new-zone", wide, used)
    marked = BulkNode("trait", roomy.rack, roomy.zone, used=used)
    apart = BulkNode("aggregate", "needle-rack", "needle-zone", used=used)
    for node in (roomy, marked, apart):
        bench.rows.add([node], live=1, deleted=0)
    caller.announce(roomy.rack, roomy.zone, apart.rack, apart.zone)
    caller.set_trait(marked.uuid, "CUSTOM_NEEDLE")
    time.sleep(_WAIT_SECONDS)
    for node, order in {
        roomy: caller.order(1, SMALL._replace(vcpus=vcpus)),
        marked: caller.order(extra_specs={"trait:CUSTOM_NEEDLE": "required"}),
        apart: caller.order(zone=apart.zone),
    }.items():
        work = f"The one host with the {node.name}"
        outcome = bench.place(OURS, order)
        if outcome.hosts != [node.name]:
            raise RuntimeError(f"{work} was missed: {outcome}")
        yield Figure(work, bench.hosts, "s", outcome.seconds)
