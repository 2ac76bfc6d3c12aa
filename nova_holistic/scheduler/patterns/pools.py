"""Cinder's pools, read with the credentials in Nova's ``[cinder]``."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode

from nova import context as nova_context
from nova.volume import cinder
from oslo_log import log as logging

from nova_holistic.model.hosts import HOST, ZONE
from nova_holistic.patterns import tokens
from nova_holistic.patterns.pattern import BACK_END, POOL, Volume
from nova_holistic.patterns.placing.storage import Pool
from nova_holistic.wire import RequestError

LOG = logging.getLogger(__name__)

#: From 3.28 Cinder's API passes a filter on to its scheduler. From 3.31 it passes
#: only those that the operator has listed in resource_filters.json.
_MICROVERSION = "3.28"
_UNREADABLE = "The space for volumes cannot be read. Ask the operator."
_NO_POOLS = (
    "Cinder lists no pool. Either no back end is up, or cinder.conf lacks [DEFAULT] "
    "scheduler_host_manager = nova_holistic.patterns.cinder_pools.HostManager."
)


class CinderPools:
    def __init__(
        self, levels: Sequence[str], types: Mapping[str, str], promised: Counter[str]
    ) -> None:
        """``types`` has ids by name, and "" for the default. ``promised`` is in GB."""
        self._levels = levels
        self._types = types
        self._promised = promised
        self._of_type = cache(self._read)

    def pools(self, volume: Volume) -> list[Pool]:
        pools = self._of_type(self._types[volume.type.name if volume.type else ""])
        return [pool for pool in pools if volume.zone in (None, pool.zone)]

    def _read(self, volume_type: str) -> list[Pool]:
        query = urlencode({"detail": True, tokens.TYPE_FILTER: volume_type})
        try:
            client = cinder.cinderclient(
                nova_context.get_admin_context(), _MICROVERSION, skip_version_check=True
            )
            _, found = client.client.get(f"/scheduler-stats/get_pools?{query}")
        except Exception as error:
            # The client, its session and Nova each have errors of their own.
            LOG.error("Cannot read Cinder's pools: %r", error)
            raise RequestError(HTTPStatus.SERVICE_UNAVAILABLE, _UNREADABLE) from None
        if not found["pools"]:
            # Cinder's own host manager takes our filter for a capability that none has.
            LOG.error(_NO_POOLS)
            raise RequestError(
                HTTPStatus.SERVICE_UNAVAILABLE, f"{_UNREADABLE} {_NO_POOLS}"
            )
        return [
            self._pool(each["name"], each["capabilities"])
            for each in found["pools"]
            if each["capabilities"][tokens.ROOM_CAPABILITY]["free_gb"] is not None
        ]

    def _pool(self, name: str, capabilities: Mapping[str, Any]) -> Pool:
        verdict = capabilities[tokens.ROOM_CAPABILITY]
        labels = {
            ZONE: verdict["zone"],
            HOST: name.partition("@")[0],
            POOL: name,
            BACK_END: name.partition("#")[0],
        }
        labels |= {k: capabilities[k] for k in self._levels if k in capabilities}
        known = {level: str(value) for level, value in labels.items() if value}
        free = max(0, verdict["free_gb"] - self._promised[name])
        return Pool(name, free, known, verdict["zone"])
