import contextlib
import sqlite3

import pytest

from nova_holistic.sandbox import schemas
from nova_holistic.sandbox.paths import SandboxPaths


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    """An empty sandbox, after another has put a schema in an empty cache."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    first, second = SandboxPaths(tmp_path / "first"), SandboxPaths(tmp_path / "second")
    for layout in (first, second):
        layout.data.mkdir(parents=True)
    with contextlib.closing(sqlite3.connect(first.database("glance"))) as database:
        database.execute("CREATE TABLE alembic_version AS SELECT 'head'")
    schemas.store("glance", first)
    return second


def test_a_cached_schema_is_reused(fresh):
    assert schemas.restore("glance", fresh)
    with contextlib.closing(sqlite3.connect(fresh.database("glance"))) as database:
        assert list(database.execute("SELECT * FROM alembic_version")) == [("head",)]


def test_another_version_of_the_service_does_not_get_it(fresh, monkeypatch):
    monkeypatch.setattr(schemas.metadata, "version", lambda package: "99")

    assert not schemas.restore("glance", fresh)


@pytest.mark.parametrize("content", [b"", b"not a database"])
def test_a_damaged_cache_counts_as_none(fresh, tmp_path, content):
    (cached,) = (tmp_path / "cache").rglob("*.db")
    cached.write_bytes(content)

    assert not schemas.restore("glance", fresh)
    assert list(fresh.data.iterdir()) == []
