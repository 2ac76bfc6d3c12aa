"""What a plan says when Cinder's scheduler has its stock host manager."""

from collections import Counter
from types import SimpleNamespace
from unittest import mock

import pytest
from nova.volume import cinder

from nova_holistic.scheduler.patterns.pools import CinderPools
from nova_holistic.wire import RequestError


def test_the_refusal_names_the_option_that_cinder_lacks(monkeypatch):
    # That host manager lists no pool for a filter that it does not know.
    client = mock.Mock(**{"client.get.return_value": (None, {"pools": []})})
    monkeypatch.setattr(cinder, "cinderclient", lambda *_, **__: client)
    monkeypatch.setattr("nova.context.get_admin_context", lambda: None)

    with pytest.raises(RequestError, match=r"cinder\.conf .* scheduler_host_manager ="):
        CinderPools((), {"": "id"}, Counter()).pools(
            SimpleNamespace(type=None, zone=None)
        )
