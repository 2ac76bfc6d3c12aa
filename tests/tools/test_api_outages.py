"""The live commands, when the API cannot give the scheduler's settings."""

from argparse import Namespace
from unittest.mock import Mock

import pytest

from nova_holistic import wire
from nova_holistic.cli.command_inputs import Inputs
from nova_holistic.live import connection
from nova_holistic.live.service import CloudError, NotInCatalog

NO_STORE = CloudError("no database (HTTP 503)", 503, "no database")
NO_API = NotInCatalog("not in the catalog")
STOCK = CloudError("stock (HTTP 503)", 503, wire.UNSUPPORTED)


@pytest.fixture
def api(monkeypatch):
    cloud = Mock(compute_hosts=dict, aggregates=list)
    monkeypatch.setattr(connection, "Connection", lambda name: cloud)
    return cloud.settings


def settings(**arguments):
    return Inputs(Namespace(cloud=None, os_cloud=None, levels=[], **arguments)).settings


@pytest.mark.parametrize(
    "words",
    [
        "audit",
        "audit --survive rack --levels rack",
        "snapshot",
        "capacity",
        "rebalance --survive rack",
        "topology show",
    ],
)
def test_an_outage_ends_a_command_with_its_cause(api, command, words):
    api.side_effect = NO_STORE

    result = command(*words.split())

    assert (result.status, result.out) == (2, "") and "no database" in result.err


@pytest.mark.parametrize("error", [CloudError("refused"), CloudError("denied", 403)])
def test_an_api_that_cannot_be_asked_is_an_outage(api, error):
    api.side_effect = error

    with pytest.raises(CloudError, match=str(error)):
        settings()


@pytest.mark.parametrize("error", [NO_API, STOCK])
def test_a_cloud_without_our_scheduler_can_be_read(api, error):
    api.side_effect = error

    assert settings()["unavailable"] == str(error)


def test_servers_are_moved_without_an_api_but_not_behind_its_back(api):
    api.side_effect = [NO_API, STOCK]

    assert settings(apply=True)["levels"] == ["rack"]
    with pytest.raises(CloudError, match="stock"):
        settings(apply=True)


def test_labels_can_be_shown_in_an_outage_if_the_levels_are_given(api, command):
    api.side_effect = NO_STORE

    assert command("topology", "show", "--levels", "rack").status == 0
