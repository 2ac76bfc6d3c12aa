"""Caches empty databases, since the migrations take half the time of a first start."""

import contextlib
import os
import sqlite3
import tempfile
from importlib import metadata
from pathlib import Path

import platformdirs

from nova_holistic.sandbox.paths import SandboxPaths

DATABASES = {
    "nova": ("nova_api", "nova_cell0", "nova_cell1"),
    "keystone": ("keystone",),
    "glance": ("glance",),
    "placement": ("placement",),
    "neutron": ("neutron",),
}


def restore(service: str, paths: SandboxPaths) -> bool:
    """Give the service its databases from the cache, if they are there and sound."""
    try:
        for name in DATABASES[service]:
            copy(cached(service, name), paths.database(name))
    except sqlite3.Error:
        for name in DATABASES[service]:
            paths.database(name).unlink(missing_ok=True)
        return False
    return True


def store(service: str, paths: SandboxPaths) -> None:
    # Without a writable cache the next start is slower, and that is all.
    with contextlib.suppress(OSError, sqlite3.Error):
        for name in DATABASES[service]:
            target = cached(service, name)
            target.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
                draft = Path(scratch, target.name)
                copy(paths.database(name), draft)
                os.replace(draft, target)


def use_write_ahead_log(service: str, paths: SandboxPaths) -> None:
    """Let readers run beside a writer. The mode is stored in the file."""
    for name in DATABASES[service]:
        with contextlib.closing(sqlite3.connect(paths.database(name))) as database:
            database.execute("PRAGMA journal_mode = WAL")


def copy(source: Path, target: Path) -> None:
    with (
        contextlib.closing(
            sqlite3.connect(f"{source.absolute().as_uri()}?mode=ro", uri=True)
        ) as original,
        contextlib.closing(sqlite3.connect(target)) as duplicate,
    ):
        if not original.execute("SELECT name FROM sqlite_master").fetchall():
            raise sqlite3.DatabaseError(f"{source} has no schema")
        original.backup(duplicate)


def cached(service: str, name: str, suffix: str = "db") -> Path:
    package = f"openstack-{service}" if service in ("placement", "heat") else service
    versions = "-".join(metadata.version(each) for each in (package, "SQLAlchemy"))
    return platformdirs.user_cache_path("nova-holistic") / f"{name}-{versions}.{suffix}"
