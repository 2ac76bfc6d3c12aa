import pytest

from nova_holistic.policy import rules
from tests.metering import metering
from tests.tools.conftest import command, save

__all__ = ["command", "metering", "save"]


@pytest.fixture
def any_join(monkeypatch):
    """Random rules multiply whole tables, which tiny clouds can bear."""
    monkeypatch.setattr(rules, "_MAX_UNRELATED", 99)
