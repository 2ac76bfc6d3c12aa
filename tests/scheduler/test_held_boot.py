"""The boot of a server whose hold goes away during the decision."""

from types import SimpleNamespace
from unittest import mock

from nova_holistic.model.hints import Hints
from nova_holistic.scheduler.patterns.held_boot import HeldBootBackend
from nova_holistic.scheduler.patterns.membership import PatternMembership


def test_a_refusal_stands_once_the_holds_record_is_purged():
    hold = SimpleNamespace(id="h", token="t", host="h1", is_held=True, server="s")
    worker, request = mock.MagicMock(), mock.MagicMock(servers=["s"])
    worker.host_manager.is_large = False
    worker.records.hold.return_value = None
    worker.placement.get_allocs_for_consumer.return_value = {"allocations": {}}
    hold.terms = {"node": "n", "request": {}}
    request.hints = Hints()
    request.pattern = PatternMembership(worker, mock.Mock(), hold, request)
    backend = HeldBootBackend(worker, [request])

    backend.candidates = backend._candidates(mock.Mock(), [request], 0)

    assert not backend.fall_back()
    worker.records.end_holds.assert_not_called()
