"""Cinder's pools, read with the credentials in Nova's ``[cinder]``."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

from nova import context as nova_context
from nova.volume import cinder
from oslo_log import log as logging
from oslo_utils import specs_matcher, strutils

from nova_holistic.model.hosts import HOST, ZONE
from nova_holistic.patterns.pattern import BACK_END, POOL, Volume
from nova_holistic.patterns.placing.storage import Pool
from nova_holistic.wire import Objection

LOG = logging.getLogger(__name__)

_ZONES = "RESKEY:availability_zones"
_ENDLESS_GB = 10**9


class Cinder:
    def __init__(
        self, levels: Sequence[str], types: Mapping[str, str], promised: Counter[str]
    ) -> None:
        """``types`` has ids by name, and "" for the default. ``promised`` is in GB."""
        self._levels = levels
        self._types = types
        self._promised = promised
        self._client = cache(
            lambda: cinder.cinderclient(nova_context.get_admin_context()).client
        )
        self._get = cache(self._read)

    def pools(self, volume: Volume) -> list[Pool]:
        kind = quote(self._types[volume.type.name if volume.type else ""])
        specs = self._get(f"/types/{kind}")["volume_type"].get("extra_specs") or {}
        # Cinder could filter by type, but its capacity filter then fails.
        listed = self._get("/scheduler-stats/get_pools?detail=True")["pools"]
        services = self._get("/os-services?binary=cinder-volume")["services"]
        zones = {s.get("cluster") or s["host"]: s["zone"] for s in services}
        pools = (
            self._pool(x, zones) for x in listed if _suits(x["capabilities"], specs)
        )
        allowed = [z.strip() for z in specs.get(_ZONES, "").split(",") if z.strip()]
        return [
            pool
            for pool in pools
            if volume.zone in (None, pool.zone)
            and (not allowed or pool.zone in allowed)
        ]

    def _pool(self, listed: Mapping[str, Any], zones: Mapping[str, str]) -> Pool:
        name, capabilities = listed["name"], listed["capabilities"]
        back_end = name.partition("#")[0]
        zone = zones.get(back_end)
        labels = {
            ZONE: zone,
            HOST: name.partition("@")[0],
            POOL: name,
            BACK_END: back_end,
        }
        labels |= {k: capabilities[k] for k in self._levels if k in capabilities}
        known = {level: str(value) for level, value in labels.items() if value}
        free = max(0, _free(capabilities) - self._promised[name])
        return Pool(name, free, known, zone)

    def _read(self, path: str) -> Any:
        try:
            return self._client().get(path)[1]
        except Exception as error:
            # The client, its session and Nova each have errors of their own.
            LOG.error("Cannot read Cinder's pools: %r", error)
            raise Objection(
                HTTPStatus.SERVICE_UNAVAILABLE,
                "The space for volumes cannot be read. Ask the operator.",
            ) from None


def _suits(capabilities: Mapping[str, Any], specs: Mapping[str, str]) -> bool:
    """Whether a pool has what a volume type asks. Other scopes are for the driver."""
    for key, wanted in specs.items():
        if ":" in key and not key.startswith("capabilities:"):
            continue
        found: Any = capabilities
        for step in key.removeprefix("capabilities:").split(":"):
            found = found.get(step) if isinstance(found, Mapping) else None
        values = found if isinstance(found, list) else [found]
        if not any(each is not None and _matches(each, wanted) for each in values):
            return False
    return True


def _matches(value: object, wanted: str) -> bool:
    operator, _, operand = wanted.partition(" ")
    if operator == "<is>":
        return strutils.bool_from_string(value) == strutils.bool_from_string(operand)
    try:
        return bool(specs_matcher.match(str(value), wanted))
    except (TypeError, ValueError):
        return False


def _free(capabilities: Mapping[str, Any]) -> float:
    """About as Cinder's capacity filter has it."""

    def number(key: str, default: float) -> float:
        try:
            return min(_ENDLESS_GB, float(capabilities[key]))
        except (KeyError, TypeError, ValueError):
            return default

    total = number("total_capacity_gb", _ENDLESS_GB)
    reserved = math.floor(total * number("reserved_percentage", 0) / 100)
    if capabilities.get("thin_provisioning_support"):
        ratio = max(1, number("max_over_subscription_ratio", 1))
        used = number("provisioned_capacity_gb", number("allocated_capacity_gb", 0))
        return (total - reserved) * ratio - used
    return number("free_capacity_gb", _ENDLESS_GB) - reserved
