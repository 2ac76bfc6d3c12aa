"""Ceilometer's meters, from the Prometheus API."""

from collections.abc import Mapping
from typing import Any

import requests
from keystoneauth1 import exceptions as keystone

from nova_holistic.model.facts import CPU, MEMORY
from nova_holistic.model.text import without_secrets
from nova_holistic.model.usage import METRICS, UsageError, UsageSource

_TIMEOUT = 30
_PATH = "/api/v1/query"
#: The server's id is in one of these, depending on what wrote the series.
_LABELS = ("resource", "resource_id")
#: Ceilometer gives memory in MiB, and the CPU's time in nanoseconds.
_SERIES = {
    MEMORY: "last_over_time({prefix}memory_usage[{age}s])",
    # The counter may rise only at each of Ceilometer's polls, so the window must hold
    # several. A younger series would be understated, and is left out.
    CPU: "rate({prefix}cpu[{window}s]) / 1e9 and {prefix}cpu offset {window}s "
    "and count_over_time({prefix}cpu[{age}s])",
}
#: A Pushgateway serves the last value for ever, so only the time of the push tells its
#: age. That time has the labels of the push's group, which may include the server's id.
_RECENTLY_PUSHED = """
({series}) and ignoring (user_id, project_id) (push_time_seconds > time() - {age})
or ({series}) and ignoring (user_id, project_id, resource_id)
  (push_time_seconds{{resource_id=""}} > time() - {age})
or ({series}) unless on (job, instance) push_time_seconds
"""


def _query(meter: str, age: int) -> str:
    """sg-core and Ceilometer's exporter write a prefix; its own publisher does not."""
    scraped, pushed = (
        _SERIES[meter].format(prefix=prefix, age=age, window=2 * age)
        for prefix in ("ceilometer_", "")
    )
    pushed = _RECENTLY_PUSHED.format(series=pushed, age=age)
    # A server that has just moved has a series for each of its hosts.
    return f"max by ({', '.join(_LABELS)}) (({scraped}) or ({pushed}))"


class Prometheus(UsageSource):
    def read(self, meter: str) -> Mapping[str, float]:
        query = {"query": _query(meter, self.max_age)}
        try:
            response = self._get(query)
            if not response.ok:
                raise UsageError(f"{self._title} answers HTTP {response.status_code}")
            # Sorted, so that if a server appears under both labels, the greater wins.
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
            endpoint_filter={"service_type": METRICS, **self.endpoint_filter},
            raise_exc=False,
            timeout=_TIMEOUT,
        )
