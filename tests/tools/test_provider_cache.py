"""What one snapshot keeps for the next. ``tests/e2e`` has the usual changes."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
from keystoneauth1 import exceptions

from nova_holistic.live.provider_cache import CachedProvider, ProviderCache
from nova_holistic.live.providers import ProviderReader
from nova_holistic.live.service import NotInCatalog, Service

DAY = 24 * 3600


@pytest.fixture(autouse=True)
def directory(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "nova-holistic"


def provider(age=0):
    return CachedProvider(7, time.time() - age, {}, {"server": {"VCPU": 1}})


def test_it_is_kept_for_a_day_for_one_cloud_and_one_user(directory):
    recent = {"recent": provider(DAY - 60)}
    others = {"old": provider(DAY + 60), "from the future": provider(-60)}
    ProviderCache("one").save(recent | others)

    assert ProviderCache("one").load() == recent
    assert ProviderCache("another").load() == {}
    assert [path.stat().st_mode & 0o777 for path in directory.iterdir()] == [0o600]


@pytest.mark.parametrize("text", ["", '{"a": [7, ', "[1]", '{"a": [7]}', '{"a": 7}'])
def test_a_damaged_file_counts_as_empty(directory, text):
    ProviderCache("one").save({"a": provider()})
    next(directory.iterdir()).write_text(text)

    assert ProviderCache("one").load() == {}


def test_a_directory_that_cannot_be_made_is_no_error(directory):
    directory.write_text("a file")
    ProviderCache("one").save({"a": provider()})

    assert ProviderCache("one").load() == {}


def test_a_user_with_no_home_has_no_cache(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.setattr(os.path, "expanduser", lambda path: path)
    ProviderCache("one").save({"a": provider()})

    assert ProviderCache("one").load() == {}


def memory_in_snapshot(total):
    """Of a cloud with one empty host, which is always at generation 2."""
    inventory = {"total": total, "reserved": 0, "allocation_ratio": 1.0}
    summary = {"traits": [], "resources": {"MEMORY_MB": {"capacity": total, "used": 0}}}
    listed = {"uuid": "a", "name": "a", "root_provider_uuid": "a", "generation": 2}
    placement = mock.Mock()
    placement.get.return_value = {
        "resource_providers": [listed],
        "provider_summaries": {"a": summary},
    }
    placement.find.return_value = {"inventories": {"MEMORY_MB": inventory}}
    with ThreadPoolExecutor(1) as pool:
        reader = ProviderReader(placement, ProviderCache("one"), pool, lambda i, *_: i)
        reader.consumers()
        return reader.providers()["a"].inventories["MEMORY_MB"]["total"]


def test_a_provider_that_was_deleted_and_made_again_is_read_again():
    assert list(map(memory_in_snapshot, (8192, 1024))) == [8192, 1024]


def test_a_cloud_with_no_placement_gets_the_usual_error():
    config = mock.Mock(get_endpoint=lambda _: None)
    config.get_session().get_endpoint.side_effect = exceptions.EndpointNotFound

    with pytest.raises(NotInCatalog, match="cannot reach Placement"):
        _ = Service("Placement", config, "placement").endpoint


def test_the_file_of_a_cloud_that_is_no_longer_read_is_removed(directory):
    ProviderCache("gone").save({"a": provider()})
    (directory / "other.db").touch()
    for path in directory.iterdir():
        os.utime(path, (0, 0))

    ProviderCache("one").save({"a": provider()})

    assert ProviderCache("gone").load() == {}
    assert ProviderCache("one").load() and (directory / "other.db").exists()
