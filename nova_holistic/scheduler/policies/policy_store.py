"""The policies in force. A new set replaces them only if all of it is valid."""

import threading
from collections.abc import Sequence
from pathlib import Path

from oslo_log import log as logging

from nova_holistic.files.source import Source
from nova_holistic.model.errors import ConfigurationError, InputError
from nova_holistic.policy import loading
from nova_holistic.policy.policy_set import PolicySet
from nova_holistic.scheduler.concurrency import forever, in_background
from nova_holistic.scheduler.configuration import Configuration
from nova_holistic.scheduler.policies.meters import Meters
from nova_holistic.scheduler.policies.remote import RemotePolicyFile

LOG = logging.getLogger(__name__)


class PolicyStore:
    def __init__(self, configuration: Configuration, state_path: Path) -> None:
        self._configuration = configuration
        self._state_path = state_path
        self._lock = threading.RLock()
        self._is_serving = False
        self.meters = Meters(configuration.usage)
        self.policy_set = PolicySet()
        #: The policy set's files. The one from ``policy_url`` is last.
        self.sources: Sequence[Source] = ()
        self._remote: RemotePolicyFile | None = None
        try:
            self._load()
        except InputError as error:
            raise ConfigurationError(f"Cannot load the policies: {error}") from None

    def reload(self, configuration: Configuration) -> None:
        self._configuration = configuration
        try:
            if configuration.usage != self.meters.settings:
                self.meters = Meters(configuration.usage)
        except ConfigurationError as error:
            LOG.error("Keeping the earlier source of measured use: %s", error)
        try:
            self._load()
        except InputError as error:
            LOG.error("Keeping the earlier policies: %s", error)

    def keep_fresh(self) -> None:
        """Start polling, in a worker. Its parent may have read the URL long ago."""
        self._poll(from_copy=True)
        self._poll()
        self._is_serving = True
        in_background(self._read_usage)
        forever(
            "policies", self._poll, lambda: self._configuration.policy_poll_interval
        )
        forever(
            "measured use",
            self._read_usage,
            lambda: self._configuration.usage_refresh_interval,
        )

    def _read_usage(self) -> None:
        self.meters.refresh(self.policy_set.needs.meters)

    def _load(self) -> None:
        url = self._configuration.policy_url
        local = loading.sources_in(self._configuration.policy_paths)
        remote = RemotePolicyFile(url, self._state_path) if url else None
        with self._lock:
            if not remote:
                self._install(local)
            else:
                try:
                    self._install([*local, fetched := remote.fetch()])
                    remote.save(fetched)
                except InputError as error:
                    try:
                        self._install([*local, remote.saved()])
                    except InputError:
                        raise error from None
                    LOG.error("Using the last good copy of policy_url: %s", error)
            self._remote = remote

    def _poll(self, from_copy: bool = False) -> None:
        if not (remote := self._remote):
            return
        try:
            source = remote.saved() if from_copy else remote.fetch()
            with self._lock:
                if remote is self._remote and source.data != self.sources[-1].data:
                    self._install([*self.sources[:-1], source])
                    remote.save(source)
        except InputError as error:
            LOG.error("Keeping the earlier policies: %s", error)

    def _install(self, sources: Sequence[Source]) -> None:
        had_any = bool(self.sources)
        self.policy_set, self.sources = loading.load_sources(sources), sources
        for remark in self.policy_set.remarks:
            LOG.warning("%s", remark)
        if sources or had_any:
            names = ", ".join(policy.name for policy in self.policy_set.policies)
            LOG.info("The policies are now: %s", names or "none")
        if self._is_serving:
            in_background(self._read_usage)
