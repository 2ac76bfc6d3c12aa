"""The interface of plugins that read how much memory and CPU servers really use."""

import abc
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

#: The service type of Aetos in Keystone's catalog.
METRICS = "metric-storage"


class UsageError(Exception):
    """The readings cannot be had now. The message says why."""


class UsageSettings(NamedTuple):
    """Each field is the ``[holistic]`` option of that name, after ``usage_``."""

    source: str = "prometheus"
    url: str | None = None
    max_age: int = 600

    @property
    def is_set(self) -> bool:
        """Whether a source is configured. Only Prometheus needs a URL."""
        return bool(self.url) or self.source != "prometheus"


class UsageSource(abc.ABC):
    #: The cloud's region and interface, for keystoneauth to search the catalog by.
    endpoint_filter: Mapping[str, Any] = MappingProxyType({})

    def __init__(self, url: str | None, max_age: int, session: Any) -> None:
        """``session`` is keystoneauth's, or None where there are no credentials."""
        self.url = url
        self.max_age = max_age
        self.session = session

    @abc.abstractmethod
    def read(self, meter: str) -> Mapping[str, float]:
        """Each server's reading, by id: "memory" in MB, or "cpu" in busy vCPUs.

        Leave out any reading that is older than ``max_age`` seconds.
        """
