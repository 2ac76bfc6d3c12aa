"""Judging a server's extra specs where the scheduler has not answered for it."""

import re
from collections.abc import Mapping, Sequence
from types import SimpleNamespace

from nova_holistic.model import hints
from nova_holistic.snapshot import provider_trees
from nova_holistic.snapshot.cloud import Node

AGGREGATE_FILTER = "AggregateInstanceExtraSpecsFilter"
_AGGREGATE_SCOPE = "aggregate_instance_extra_specs:"
#: These shape the guest once it has a host. Any other key may decide which host.
_NOT_FOR_SCHEDULING = re.compile(
    r"(quota|hw_rng|hw_video|vmware):.*"
    r"|hw:(cpu_(max_)?(sockets|cores|threads)|watchdog_action|boot_menu"
    r"|serial_port_count|hide_hypervisor_id|vif_multiqueue_enabled)"
    r"|hide_hypervisor_id"
)


def is_unjudged(key: str) -> bool:
    """Whether the spec may bear on scheduling, and only the scheduler can judge it."""
    return not (
        hints.is_ours(key)
        or provider_trees.is_request(key)
        or key.startswith(("resources:", _AGGREGATE_SCOPE))
        or _NOT_FOR_SCHEDULING.fullmatch(key)
    )


def for_aggregates(specs: Mapping[str, str]) -> dict[str, str]:
    return {k: v for k, v in specs.items() if k.startswith(_AGGREGATE_SCOPE)}


class _NovaFlavor(dict[str, Mapping[str, str]]):
    """As much of Nova's Flavor object as the filter reads."""

    @property
    def extra_specs(self) -> Mapping[str, str]:
        return self["extra_specs"]


def match_aggregates(specs: Mapping[str, str], nodes: Sequence[Node]) -> list[bool]:
    """Run Nova's own AggregateInstanceExtraSpecsFilter on each node's properties."""
    # Importing Nova takes a second, which most files need not spend.
    from nova.scheduler.filters import aggregate_instance_extra_specs

    nova_filter = aggregate_instance_extra_specs.AggregateInstanceExtraSpecsFilter()
    request = SimpleNamespace(flavor=_NovaFlavor(extra_specs=specs))

    def passes(node: Node) -> bool:
        # A topology label is an aggregate's property too.
        labels = {level: [name] for level, name in node.topology.items()}
        metadata = {k: ",".join(v) for k, v in {**labels, **node.properties}.items()}
        host = SimpleNamespace(aggregates=[SimpleNamespace(metadata=metadata)])
        return bool(nova_filter.host_passes(host, request))

    return list(map(passes, nodes))
