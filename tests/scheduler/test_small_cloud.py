"""A small cloud's lone server, when Placement or a cell stops answering."""

from types import SimpleNamespace
from unittest import mock

import pytest

from nova_holistic.model.settings import DEFAULTS
from nova_holistic.scheduler.candidates import small_cloud
from nova_holistic.scheduler.placement.client import PlacementFailed
from nova_holistic.scheduler.placement.query import Query


def test_a_cell_that_has_timed_out_is_not_waited_for_again(monkeypatch):
    monkeypatch.setattr(small_cloud, "_BestHosts", mock.Mock())
    hung, sound = cells = [SimpleNamespace(uuid=name) for name in ("hung", "sound")]
    hosts = SimpleNamespace(
        enabled_filters=[],
        weighers=[],
        enabled_cells=cells,
        index=mock.Mock(is_hung=lambda cell: cell == hung.uuid),
    )
    worker = mock.Mock(settings=DEFAULTS, host_manager=hosts)
    own = mock.Mock(servers=["own"], queries=[Query.parse("resources=VCPU:1")])
    own.spec = {}
    source = small_cloud.SmallCloudCandidates(worker, mock.Mock(), [own], 0)
    source.begin(SimpleNamespace(has_policies=False, has_unseen_members=False))

    source.add("own", own, ["own"])

    assert source.filtered["own"].cells == [sound]
    assert hosts.enabled_cells == [hung, sound]


def test_an_outage_while_planning_for_another_member_causes_no_refusal(monkeypatch):
    monkeypatch.setattr(small_cloud, "_BestHosts", mock.Mock())
    hosts = SimpleNamespace(
        enabled_filters=[], weighers=[], enabled_cells=[], index=mock.Mock()
    )
    worker = mock.Mock(settings=DEFAULTS, host_manager=hosts)
    worker.placement.get_allocation_candidates.side_effect = PlacementFailed
    own, waiting = (
        mock.Mock(servers=[name], queries=[Query.parse("resources=VCPU:1")])
        for name in ("own", "waiting")
    )
    source = small_cloud.SmallCloudCandidates(worker, mock.Mock(), [own], 0)
    source.begin(SimpleNamespace(has_policies=False, has_unseen_members=False))
    source.add("own", own, ["own"])
    # The cycle goes on after this, without the other member.
    with pytest.raises(PlacementFailed):
        source.add("waiting", waiting, ["waiting"])

    with pytest.raises(PlacementFailed):
        source.widen(SimpleNamespace(refused=[own]), [], lambda: None)
