"""The hosts that Nova saw, as Nova's filters see them a minute later."""

import datetime
from unittest import mock

import pytest
from nova.scheduler.filters.compute_filter import ComputeFilter
from nova.scheduler.host_manager import HostState
from oslo_utils import timeutils

from nova_holistic.scheduler.shadow.backend import ObservedBackend
from nova_holistic.scheduler.shadow.backlog import MOST_AGE
from nova_holistic.scheduler.shadow.observation import Observation


@pytest.mark.parametrize(("silent_seconds", "is_up"), [(9, True), (90, False)])
def test_a_host_is_up_if_it_was_up_for_nova(silent_seconds, is_up):
    answered = timeutils.utcnow() - datetime.timedelta(seconds=MOST_AGE)
    heartbeat = answered - datetime.timedelta(seconds=silent_seconds)
    state = HostState("a", "a", "cell")
    state.service = {"disabled": False, "last_seen_up": heartbeat}
    seen = Observation(None, ["own"], True, False, answered=answered, states=[state])
    request, filtered = mock.MagicMock(), mock.Mock()
    backend = ObservedBackend(mock.Mock(), request, seen, mock.Mock())

    backend._candidates(None, [request], 0)._find("own", request, filtered)

    (offered,), _ = filtered.add.call_args.args
    assert ComputeFilter().host_passes(offered, None) is is_up
