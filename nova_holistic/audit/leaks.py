"""The audit's check for leaked allocations."""

import shlex
from collections.abc import Iterator

from nova_holistic.audit.findings import Check, Finding
from nova_holistic.snapshot.cloud import Allocation
from nova_holistic.snapshot.state import SnapshotState

# From this microversion on, the write fails if the allocation changes meanwhile.
_UNSET = "openstack --os-placement-api-version 1.28 resource provider allocation unset"


def leaks(state: SnapshotState) -> Iterator[Finding]:
    for each in state.cloud.allocations:
        if each.leaked:
            amounts = ", ".join(f"{n} {name}" for name, n in each.resources.items())
            where = f"{each.host}, where it has no server"
            fact = f"It holds {amounts} on {where if each.host else each.pool}."
            message = " ".join(filter(None, (fact, each.doubt, _advice(each))))
            hosts = [each.host] if each.host else []
            yield Finding(Check.LEAKED_ALLOCATION, each.consumer, message, hosts)


def _advice(leak: Allocation) -> str | None:
    # Without a provider, the command would free the server's real allocation too.
    if not leak.providers:
        return None
    options = [word for each in leak.providers for word in ("--provider", each)]
    lead = "If nothing uses it, run" if leak.doubt else "To free it, run"
    return f"{lead}: {_UNSET} {shlex.join([*options, leak.consumer])}"
