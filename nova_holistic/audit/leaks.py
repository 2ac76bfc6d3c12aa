"""The audit's check for leaked allocations."""

from collections.abc import Iterator

from nova_holistic.audit.findings import Check, Finding
from nova_holistic.offline.atlas import Atlas


def leaks(atlas: Atlas) -> Iterator[Finding]:
    for each in atlas.cloud.allocations:
        if each.leaked:
            amounts = ", ".join(f"{n} {name}" for name, n in each.resources.items())
            message = f"It holds {amounts} on {each.host}, where it has no server."
            yield Finding(Check.LEAKED_ALLOCATION, each.consumer, message, [each.host])
