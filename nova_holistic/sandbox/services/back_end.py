"""A stand-in for a Cinder back end: it has finite space, and stores nothing."""

import json
from collections import Counter
from collections.abc import Callable
from typing import Any

from cinder import exception
from cinder.volume import driver, volume_utils
from oslo_config import cfg

from nova_holistic.sandbox.full.extras import POOL_GB

#: A thin volume uses its size divided by this number.
_SPARSENESS = 10


class Driver(driver.VolumeDriver):  # type: ignore[misc]  # Untyped base.
    SUPPORTS_ACTIVE_ACTIVE = True

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.configuration.append_config_values([cfg.StrOpt("sandbox_pools")])
        self._pools = json.loads(self.configuration.sandbox_pools)
        #: Each volume's pool, size and used space.
        self._volumes: dict[str, tuple[str, int, int]] = {}
        #: Tells the schedulers of a change at once, and not within a minute.
        self.announce: Callable[[], None] = lambda: None

    def create_volume(self, volume: Any) -> None:
        pool = volume_utils.extract_host(volume.host, "pool")
        is_thin = (
            self._pools[pool].get("thin_provisioning_support")
            and volume.volume_type.extra_specs.get("provisioning:type") != "thick"
        )
        taken = volume.size // (_SPARSENESS if is_thin else 1)
        if self._totals()[1][pool] + taken > POOL_GB:
            raise exception.VolumeBackendAPIException(data="The pool is full.")
        self._volumes[volume.id] = pool, volume.size, taken
        self.announce()

    def delete_volume(self, volume: Any) -> None:
        self._volumes.pop(volume.id, None)
        self.announce()

    def get_volume_stats(self, refresh: bool = False) -> dict[str, Any]:
        provisioned, used = self._totals()
        return {
            "volume_backend_name": self.configuration.config_group,
            "vendor_name": "Open Source",
            "driver_version": "1",
            "storage_protocol": "iSCSI",
            "pools": [
                {
                    "pool_name": name,
                    "total_capacity_gb": POOL_GB,
                    "free_capacity_gb": POOL_GB - used[name],
                    "provisioned_capacity_gb": provisioned[name],
                    "reserved_percentage": 0,
                    "thick_provisioning_support": True,
                    "max_over_subscription_ratio": "auto",
                    **labels,
                }
                for name, labels in self._pools.items()
            ],
        }

    def initialize_connection(self, volume: Any, connector: Any) -> dict[str, Any]:
        return {"driver_volume_type": "iscsi", "data": {"volume_id": volume.id}}

    def _totals(self) -> tuple[Counter[str], Counter[str]]:
        """By pool, the sizes of the volumes, and what they take up."""
        provisioned, used = Counter[str](), Counter[str]()
        for pool, size, taken in list(self._volumes.values()):
            provisioned[pool] += size
            used[pool] += taken
        return provisioned, used

    def _nothing(self, *args: Any, **kwargs: Any) -> None:
        """Do nothing, since there is no real device."""

    check_for_setup_error = terminate_connection = _nothing
    create_export = ensure_export = remove_export = _nothing
