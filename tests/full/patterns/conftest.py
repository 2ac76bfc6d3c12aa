import pytest

from tests.e2e.patterns import Patterns
from tests.full.scheduler.conftest import running_full_cloud

__all__ = ["running_full_cloud"]

SETTINGS = {
    "holistic.costs": "wishes,weighers,rendezvous",
    "holistic.constraints": "oversubscription,fatal",
}


@pytest.fixture
def cloud(running_full_cloud):
    running_full_cloud.configure(SETTINGS, lock="none")
    yield running_full_cloud
    running_full_cloud.clean()


@pytest.fixture
def patterns(cloud):
    found = Patterns(cloud, cloud.sandbox.database_url("nova_api"))
    yield found
    found.delete_all()
