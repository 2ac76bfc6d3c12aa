"""Keeping what a snapshot has read of each resource provider, for the next snapshot."""

import contextlib
import hashlib
import json
import os
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs

from nova_holistic.snapshot.cloud import Amounts

#: Seconds after which a provider is read again in any case. Only that finds a change
#: that was made in Placement's database and left the provider's usage as it was.
_MOST_AGE = 24 * 3600
#: The number is that of the file's format.
_PREFIX = "providers-1-"
#: The second is for a user with no home directory, as in some containers.
_NO_FILE = (OSError, RuntimeError)


class CachedProvider(NamedTuple):
    #: From before the rest was read.
    generation: int
    #: In seconds since the epoch.
    read_at: float
    inventories: Mapping[str, Any]
    #: By consumer.
    claims: Mapping[str, Amounts]


class ProviderCache:
    """If the file cannot be read or written, snapshots are slower, and that is all."""

    def __init__(self, cloud: str) -> None:
        """``cloud`` is any text that no other cloud has."""
        self._name = f"{_PREFIX}{hashlib.sha256(cloud.encode()).hexdigest()[:16]}.json"

    @property
    def _path(self) -> Path:
        return platformdirs.user_cache_path("nova-holistic") / self._name

    def load(self) -> dict[str, CachedProvider]:
        """By UUID."""
        try:
            stored = json.loads(self._path.read_bytes())
            found = {uuid: CachedProvider(*fields) for uuid, fields in stored.items()}
            return {u: each for u, each in found.items() if _is_recent(each.read_at)}
        except (*_NO_FILE, ValueError, TypeError, AttributeError):
            return {}

    def save(self, providers: Mapping[str, CachedProvider]) -> None:
        with contextlib.suppress(*_NO_FILE):
            directory = self._path.parent
            directory.mkdir(parents=True, exist_ok=True)
            # Only its owner can read this file. Another command may be saving too.
            handle, draft = tempfile.mkstemp(prefix=_PREFIX, dir=directory)
            with os.fdopen(handle, "w") as file:
                file.write(json.dumps(providers))
            Path(draft).replace(self._path)
            for path in directory.glob(f"{_PREFIX}*"):
                if time.time() - path.stat().st_mtime > _MOST_AGE:
                    path.unlink()


def _is_recent(read_at: float) -> bool:
    return 0 <= time.time() - read_at <= _MOST_AGE
