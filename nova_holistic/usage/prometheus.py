"""Ceilometer's meters, from the Prometheus API."""

from collections.abc import Mapping
from typing import Any

import requests
from keystoneauth1 import exceptions as keystone

from nova_holistic.model.facts import CPU, MEMORY
from nova_holistic.model.text import without_secrets
from nova_holistic.model.usage import UsageError, UsageSource

_TIMEOUT = 30
_PATH = "/api/v1/query"
#: sg-core names the server in the first, and Ceilometer's own exporter in the second.
_LABELS = ("resource", "resource_id")
_SERIES = {
    MEMORY: "last_over_time(ceilometer_memory_usage[{age}s])",
    # The counter may rise only at each of Ceilometer's polls, so the window must hold
    # several. A younger series would be understated, and is left out.
    CPU: "rate(ceilometer_cpu[{window}s]) / 1e9 and ceilometer_cpu offset {window}s "
    "and count_over_time(ceilometer_cpu[{age}s])",
}


class Prometheus(UsageSource):
    def read(self, meter: str) -> Mapping[str, float]:
        # A server that has just moved has a series for each of its hosts.
        series = _SERIES[meter].format(age=self.max_age, window=2 * self.max_age)
        query = {"query": f"max by ({', '.join(_LABELS)}) ({series})"}
        try:
            response = self._get(query)
            if not response.ok:
                raise UsageError(f"{self._title} answers HTTP {response.status_code}")
            # In rising order, so that under two labels too, the greater stands.
            found = sorted(
                (float(each["value"][1]), server)
                for each in response.json()["data"]["result"]
                for label in _LABELS
                if (server := each["metric"].get(label))
            )
            return {server: value for value, server in found}
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            if isinstance(error, requests.exceptions.MissingSchema):
                raise UsageError(f"{self._title} needs http:// or https://") from None
            raise UsageError(f"{self._title} does not answer as Prometheus") from None
        except (requests.RequestException, keystone.ClientException) as error:
            cause = type(error).__name__
            raise UsageError(f"cannot reach {self._title}: {cause}") from None

    @property
    def _title(self) -> str:
        return without_secrets(self.url) if self.url else type(self).__name__

    def _get(self, query: Mapping[str, str]) -> Any:
        url = (self.url or "").rstrip("/") + _PATH
        return requests.get(url, params=query, timeout=_TIMEOUT)


class Aetos(Prometheus):
    """Prometheus behind Keystone. Without a URL, it is found in the catalog."""

    def _get(self, query: Mapping[str, str]) -> Any:
        if not self.session:
            raise UsageError("Aetos needs the cloud's credentials")
        return self.session.get(
            _PATH,
            params=query,
            endpoint_override=self.url,
            endpoint_filter={"service_type": "metric-storage", "interface": "public"},
            raise_exc=False,
            timeout=_TIMEOUT,
        )
