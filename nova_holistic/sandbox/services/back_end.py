"""A stand-in for a Cinder back end: it has finite space, and stores nothing."""

import json
from collections import Counter
from collections.abc import Callable
from typing import Any

from cinder import exception
from cinder.volume import driver, volume_utils
from oslo_config import cfg

from nova_holistic.sandbox.full.extras import POOL_GB


class Driver(driver.VolumeDriver):  # type: ignore[misc]  # Untyped base.
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.configuration.append_config_values([cfg.StrOpt("sandbox_pools")])
        self._volumes: dict[str, tuple[str, int]] = {}
        #: Tells the schedulers of a change at once, and not within a minute.
        self.announce: Callable[[], None] = lambda: None

    def create_volume(self, volume: Any) -> None:
        pool = volume_utils.extract_host(volume.host, "pool")
        if self._used()[pool] + volume.size > POOL_GB:
            raise exception.VolumeBackendAPIException(data="The pool is full.")
        self._volumes[volume.id] = pool, volume.size
        self.announce()

    def delete_volume(self, volume: Any) -> None:
        self._volumes.pop(volume.id, None)

    def get_volume_stats(self, refresh: bool = False) -> dict[str, Any]:
        used = self._used()
        return {
            "volume_backend_name": self.configuration.config_group,
            "vendor_name": "nova-holistic",
            "driver_version": "1",
            "storage_protocol": "iSCSI",
            "pools": [
                {
                    "pool_name": name,
                    "total_capacity_gb": POOL_GB,
                    "free_capacity_gb": POOL_GB - used[name],
                    "provisioned_capacity_gb": used[name],
                    "reserved_percentage": 0,
                    "thick_provisioning_support": True,
                    **labels,
                }
                for name, labels in json.loads(self.configuration.sandbox_pools).items()
            ],
        }

    def initialize_connection(self, volume: Any, connector: Any) -> dict[str, Any]:
        return {"driver_volume_type": "iscsi", "data": {"volume_id": volume.id}}

    def _used(self) -> Counter[str]:
        used = Counter[str]()
        for pool, size in list(self._volumes.values()):
            used[pool] += size
        return used

    def _nothing(self, *args: Any, **kwargs: Any) -> None:
        """There is no device."""

    check_for_setup_error = terminate_connection = _nothing
    create_export = ensure_export = remove_export = _nothing
