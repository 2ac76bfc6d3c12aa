"""Clients of the cloud's other APIs, which act as the user who made the request."""

from typing import Any

from keystoneauth1 import session
from oslo_config import cfg

from nova_holistic.live.service import Service


class UserCloud:
    """The clients. The ``get_`` methods imitate openstacksdk's CloudRegion."""

    def __init__(self, conf: cfg.ConfigOpts, auth: Any) -> None:
        """``auth`` is keystonemiddleware's plugin for the request's token."""
        self._options = options = conf.keystone_authtoken
        verify = False if options.insecure else options.cafile or True
        self._session = session.Session(auth=auth, verify=verify, timeout=300)
        self.compute = Service("Nova", self, "compute", "2.64")
        self.image = Service("Glance", self, "image")
        self.network = Service("Neutron", self, "network")
        self.volume = Service("Cinder", self, "block-storage")
        self.heat = Service("Heat", self, "orchestration")

    def close(self) -> None:
        """Close the connections. A later call opens new ones."""
        self._session.session.close()

    def get_session(self) -> Any:
        return self._session

    def get_interface(self, kind: str) -> list[str]:
        return ["internal", "public"]

    def get_region_name(self, kind: str) -> Any:
        return self._options.region_name

    def get_endpoint(self, kind: str) -> None:
        """Return no override, so that the token's catalog is used."""
