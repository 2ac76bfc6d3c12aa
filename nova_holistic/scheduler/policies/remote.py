"""The policy file at a URL, and its last good copy."""

import hashlib
import time
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

import requests
from oslo_log import log as logging
from oslo_utils import fileutils

from nova_holistic.files.source import Source
from nova_holistic.model.errors import InputError
from nova_holistic.model.text import without_secrets
from nova_holistic.policy.loading import MAX_MEGABYTES, source_of

LOG = logging.getLogger(__name__)

_TIMEOUT = 10


class RemotePolicyFile:
    def __init__(self, url: str, state: Path) -> None:
        self._url = url
        self._name = without_secrets(url)
        self._file = PurePosixPath(urlsplit(url).path).name or "remote"
        digest = hashlib.sha256(self._name.encode()).hexdigest()[:16]
        self._copy = state / f"holistic-policy-{digest}"

    def fetch(self) -> Source:
        data, deadline = b"", time.monotonic() + _TIMEOUT
        try:
            with requests.get(self._url, timeout=_TIMEOUT, stream=True) as response:
                if response.status_code != 200:
                    raise self._fault(f"it answers HTTP {response.status_code}")
                for chunk in response.iter_content(4096):
                    data += chunk
                    if len(data) > MAX_MEGABYTES * 2**20:
                        break
                    if time.monotonic() > deadline:
                        raise requests.Timeout
        except requests.RequestException as error:
            raise self._fault(f"cannot read it: {type(error).__name__}") from None
        if not data.strip():
            # An empty file is more likely a fault than a wish to remove every rule.
            raise self._fault("it is empty; to serve no policy, serve a # comment")
        return source_of(self._file, data, self._name)

    def saved(self) -> Source:
        try:
            return source_of(self._file, self._copy.read_bytes(), self._name)
        except OSError:
            raise self._fault("there is no earlier copy") from None

    def save(self, source: Source) -> None:
        try:
            draft = fileutils.write_to_tempfile(source.data, str(self._copy.parent))
            Path(draft).replace(self._copy)
        except OSError as error:
            LOG.warning("Cannot keep a copy of %s: %s", self._name, error)

    def _fault(self, cause: str) -> InputError:
        return InputError(f"{self._name}: {cause}")
