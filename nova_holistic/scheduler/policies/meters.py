"""A worker's latest readings of measured use."""

import time
from collections.abc import Collection, Mapping

from keystoneauth1 import loading
from oslo_config import cfg
from oslo_log import log as logging

from nova_holistic.model.usage import UsageError, UsageSettings, UsageSource
from nova_holistic.usage import reading

LOG = logging.getLogger(__name__)

#: By meter, and then by server.
Readings = Mapping[str, Mapping[str, float]]


def _open(settings: UsageSettings) -> UsageSource:
    """Open the source, with the scheduler's credentials and region for Placement."""
    auth = loading.load_auth_from_conf_options(cfg.CONF, "placement")
    session = loading.load_session_from_conf_options(cfg.CONF, "placement", auth=auth)
    where = {
        "region_name": cfg.CONF.placement.region_name,
        "interface": [*cfg.CONF.placement.valid_interfaces, "public"],
    }
    return reading.open_source(settings, session, where)


class Meters:
    """Holds the latest readings, so that no decision waits for the source."""

    def __init__(self, settings: UsageSettings) -> None:
        self.settings = settings
        self._source = _open(settings) if settings.is_set else None
        self._readings: Readings = {}
        self._read_at = 0.0

    @property
    def readings(self) -> Readings:
        is_fresh = time.monotonic() - self._read_at <= self.settings.max_age
        return self._readings if is_fresh else {}

    def refresh(self, meters: Collection[str]) -> None:
        if not self._source:
            return
        try:
            self._readings = {m: reading.read(self._source, m) for m in meters}
        except UsageError as error:
            LOG.warning("Cannot read the measured use: %s", error)
            return
        self._read_at = time.monotonic()
        for meter, found in self._readings.items():
            log = LOG.debug if found else LOG.warning
            log("%d servers have a fresh reading of %s", len(found), meter)
