"""A host manager for Cinder's scheduler, which reports the room for a volume type.

Cinder's own list of pools is not enough. It leaves out the ratio and the zone that the
scheduler uses, and asking for the pools of one type fails in CapacityFilter.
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

#: The room that is assumed for a pool whose size is infinite or unknown.
_UNLIMITED_GB = 10**9


class HostManager(host_manager.HostManager):  # type: ignore[misc]  # Untyped base.
    def get_pools(self, context: Any, filters: Any = None) -> Any:
        """If a type is asked about, add each pool's zone and room for that type."""
        if not (filters and tokens.TYPE_FILTER in filters):
            return super().get_pools(context, filters)
        kind = volume_types.get_volume_type(context, filters[tokens.TYPE_FILTER])
        properties = {"context": context, "volume_type": kind, "resource_type": kind}
        pools = list(self.get_all_backend_states(context))
        capable = self.get_filtered_backends(pools, properties, ["CapabilitiesFilter"])
        zones = volume_utils.extract_availability_zones_from_volume_type(kind)

        def described(pool: Any) -> dict[str, Any]:
            zone = pool.service["availability_zone"]
            suits = pool in capable and (not zones or zone in zones)
            verdict = {
                "zone": zone,
                "free_gb": _free(pool, properties) if suits else None,
            }
            capabilities = {**pool.capabilities, tokens.ROOM_CAPABILITY: verdict}
            return {"name": pool.backend_id, "capabilities": capabilities}

        return list(map(described, pools))


def _free(pool: Any, properties: dict[str, Any]) -> int:
    """Return the size of the largest volume of this type that fits in the pool."""
    if not CapacityFilter().backend_passes(pool, {**properties, "size": 1}):
        return 0
    if {pool.total_capacity_gb, pool.free_capacity_gb} & {"infinite", "unknown"}:
        return _UNLIMITED_GB
    free = calculate_virtual_free_capacity(
        pool.total_capacity_gb,
        pool.free_capacity_gb,
        pool.provisioned_capacity_gb,
        pool.thin_provisioning_support,
        pool.max_over_subscription_ratio,
        pool.reserved_percentage,
        properties["volume_type"]["extra_specs"].get("provisioning:type") != "thick",
    )
    return math.floor(min(_UNLIMITED_GB, float(free)))
