"""A filter for Cinder's scheduler, which sends a pattern's volume to its pool."""

from typing import Any

from cinder.scheduler import filters
from oslo_config import cfg
from oslo_log import log as logging

from nova_holistic.conf.scheduler import VOLUME_SECRET
from nova_holistic.patterns import tokens

LOG = logging.getLogger(__name__)

cfg.CONF.register_opt(VOLUME_SECRET, group="holistic")


class HolisticFilter(filters.BaseBackendFilter):  # type: ignore[misc]  # Untyped base.
    def backend_passes(self, backend: Any, properties: Any) -> bool:
        token = (properties.get("scheduler_hints") or {}).get(tokens.POOL_HINT)
        if token is None:
            return True
        if not (secret := cfg.CONF.holistic.volume_secret):
            LOG.error(
                "A volume has a pool's token, but [holistic] volume_secret is unset"
            )
            return False
        project = properties["request_spec"]["volume_properties"]["project_id"]
        return tokens.is_for_pool(str(token), secret, project, backend.backend_id)
