"""What one snapshot keeps for the next. ``tests/e2e`` shows when that is used."""

import os
import time

import pytest

from nova_holistic.live.provider_cache import CachedProvider, ProviderCache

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


def test_the_file_of_a_cloud_that_is_no_longer_read_is_removed(directory):
    ProviderCache("gone").save({"a": provider()})
    (directory / "other.db").touch()
    for path in directory.iterdir():
        os.utime(path, (0, 0))

    ProviderCache("one").save({"a": provider()})

    assert ProviderCache("gone").load() == {}
    assert ProviderCache("one").load() and (directory / "other.db").exists()
