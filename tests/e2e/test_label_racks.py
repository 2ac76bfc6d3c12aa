"""The DevStack plugin's script, with the real ``topology sync``."""

from devstack import label_racks
from tests.e2e.test_tools import aggregates, sync

__all__ = ["sync"]


def test_only_a_host_without_a_rack_is_labelled(cloud, sync):
    racks = cloud.admin.racks()
    action, host = f"/os-aggregates/{aggregates(cloud)['r1']['id']}/action", "r1-h1"
    post = cloud.admin.compute.post
    post(action, json={"remove_host": {"host": host}})
    cloud.undo.callback(post, action, json={"add_host": {"host": host}})

    label_racks.main(["new"])
    label_racks.main(["newer"])

    assert cloud.admin.racks() == racks | {host: "new"}
