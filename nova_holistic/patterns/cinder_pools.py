"""The host manager, for Cinder's scheduler, that says what room a volume type has.

Cinder's own list of pools cannot. It leaves out the ratio and the zone that the
scheduler works with, and asking for the pools of one type fails in CapacityFilter.
"""

import math
from typing import Any

from cinder.scheduler import host_manager
from cinder.scheduler.filters.capacity_filter import CapacityFilter
from cinder.volume import volume_types, volume_utils

from nova_holistic.patterns import tokens

try:
    from cinder.scheduler.sched_utils import calculate_virtual_free_capacity
except ImportError:
    # Where earlier releases of Cinder have it.
    from cinder.utils import calculate_virtual_free_capacity

#: The room in a pool that does not know its size.
_ENDLESS_GB = 10**9


class HostManager(host_manager.HostManager):  # type: ignore[misc]  # Untyped base.
    def get_pools(self, context: Any, filters: Any = None) -> Any:
        """Asked about a type, it adds a verdict to the capabilities of every pool."""
        if not (filters and tokens.TYPE_FILTER in filters):
            return super().get_pools(context, filters)
        kind = volume_types.get_volume_type(context, filters[tokens.TYPE_FILTER])
        asked = {"context": context, "volume_type": kind, "resource_type": kind}
        pools = list(self.get_all_backend_states(context))
        able = self.get_filtered_backends(pools, asked, ["CapabilitiesFilter"])
        zones = volume_utils.extract_availability_zones_from_volume_type(kind)

        def described(pool: Any) -> dict[str, Any]:
            zone = pool.service["availability_zone"]
            suits = pool in able and (not zones or zone in zones)
            verdict = {"zone": zone, "free_gb": _free(pool, asked) if suits else None}
            capabilities = {**pool.capabilities, tokens.VERDICT: verdict}
            return {"name": pool.backend_id, "capabilities": capabilities}

        return list(map(described, pools))


def _free(pool: Any, asked: dict[str, Any]) -> int:
    """The size of the largest volume of the type that Cinder would put there."""
    if not CapacityFilter().backend_passes(pool, {**asked, "size": 1}):
        return 0
    if {pool.total_capacity_gb, pool.free_capacity_gb} & {"infinite", "unknown"}:
        return _ENDLESS_GB
    free = calculate_virtual_free_capacity(
        pool.total_capacity_gb,
        pool.free_capacity_gb,
        pool.provisioned_capacity_gb,
        pool.thin_provisioning_support,
        pool.max_over_subscription_ratio,
        pool.reserved_percentage,
        asked["volume_type"]["extra_specs"].get("provisioning:type") != "thick",
    )
    return math.floor(min(_ENDLESS_GB, float(free)))
