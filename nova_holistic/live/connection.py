"""Signing in as the ``openstack`` client would."""

from typing import Any

import openstack
from keystoneauth1 import exceptions
from openstack.exceptions import SDKException

from nova_holistic.live.service import CloudError, Service
from nova_holistic.live.session import RetryingSession
from nova_holistic.wire import SERVICE_TYPE

#: The first microversion that shows a server's hints.
_COMPUTE = "2.100"
#: From 2.88, Nova may call each host for its uptime, and waits for those that hang.
_HYPERVISORS = "2.87"
_PLACEMENT = "1.36"
#: The number of calls that are made at once.
THREADS = 8


class Connection:
    def __init__(self, cloud: str | None) -> None:
        """Without a name, ``OS_CLOUD`` or the other ``OS_*`` variables are used."""
        try:
            self._config = openstack.connect(cloud=cloud).config
            self._config.set_session_constructor(RetryingSession)
            self.session = self._config.get_session()
            self.session.get_token()
        except (SDKException, exceptions.ClientException) as error:
            raise CloudError(
                f"cannot sign in: {error}. Give --os-cloud, or set the OS_* variables."
            ) from None
        self.compute = Service("Nova", self._config, "compute", _COMPUTE)
        self.hypervisors = Service("Nova", self._config, "compute", _HYPERVISORS)
        self.placement = Service("Placement", self._config, "placement", _PLACEMENT)
        self.network = Service("Neutron", self._config, "network")
        self.holistic = Service("nova-holistic-api", self._config, SERVICE_TYPE)

    @property
    def identity(self) -> str:
        """Differs between clouds, even if one was installed in the other's place."""
        return f"{self.placement.endpoint} {self.session.get_user_id()}"

    def endpoint_filter(self, kind: str) -> dict[str, Any]:
        """Where in the catalog this cloud's service of that type is."""
        return {
            "region_name": self._config.get_region_name(kind),
            "interface": self._config.get_interface(kind),
        }

    def settings(self) -> dict[str, Any]:
        """The scheduler's settings, from nova-holistic-api."""
        return dict(self.holistic.get("/v1/settings"))

    def compute_hosts(self) -> dict[str, str | None]:
        """Maps each compute host to the zone that Nova shows for it."""
        services = self.compute.get("/os-services", binary="nova-compute")["services"]
        return {service["host"]: service.get("zone") for service in services}

    def aggregates(self) -> list[dict[str, Any]]:
        return list(self.compute.get("/os-aggregates")["aggregates"])
