"""doc/octavia.rst, with Octavia's own compute tasks and its driver for Nova."""

import configparser
import json
import subprocess
import sys
from pathlib import Path

import pytest

from nova_holistic.sandbox.client import HOST, IMAGE_ID
from tests.e2e.api import get
from tests.e2e.guides import EXAMPLES
from tests.e2e.harness import SHAPE, rack_of, racks, shape

pytestmark = pytest.mark.long

NOVA_CONF = configparser.ConfigParser()
NOVA_CONF.read_string((EXAMPLES / "octavia/nova.conf").read_text())
DEFAULT_RULES = {"holistic.default_rules": NOVA_CONF["holistic"]["default_rules"]}
#: What every deployment of Octavia sets, and the example leaves out.
SITE = """
[service_auth]
auth_type = password
auth_url = {OS_AUTH_URL}
username = {OS_USERNAME}
password = {OS_PASSWORD}
project_name = {OS_PROJECT_NAME}
user_domain_name = {OS_USER_DOMAIN_NAME}
project_domain_name = {OS_PROJECT_DOMAIN_NAME}
[controller_worker]
compute_driver = compute_nova_driver
image_driver = image_glance_driver
network_driver = network_noop_driver
amphora_driver = amphora_noop_driver
amp_image_tag = amphora
amp_boot_network_list = {network}
amp_active_wait_sec = 1
event_notifications = false
"""


@pytest.fixture
def octavia(cloud, example, network, tmp_path):
    """Runs a step of octavia_worker.py. Keywords override [controller_worker]."""
    example("octavia/flavor.sh", "demo", user="admin")
    tag = f"/v2/images/{IMAGE_ID}/tags/amphora"
    cloud.admin.image.put(tag)
    cloud.undo.callback(cloud.admin.image.delete, tag)

    def run(*step, **options):
        site = tmp_path / "site.conf"
        text = SITE.format(**cloud.sandbox.env("demo"), network=network)
        site.write_text(text + "".join(f"{k} = {v}\n" for k, v in options.items()))
        worker = Path(__file__).with_name("octavia_worker.py")
        command = [sys.executable, worker, EXAMPLES / "octavia/octavia.conf", site]
        return json.loads(subprocess.check_output([*command, json.dumps(step)]))

    return run


def crowd_all_but_the_first_rack(cloud):
    """Nova's weighers then prefer the hosts of r1."""
    cloud.fill(*(host for host in SHAPE.hosts if rack_of(host) != "r1"), vcpus=8)


def test_the_amphorae_are_in_two_racks_before_and_after_a_failover(cloud, octavia):
    crowd_all_but_the_first_rack(cloud)

    group, amphorae = octavia("create")

    failed, survivor = cloud.admin.wait(amphorae)
    assert shape([failed, survivor]) == [1, 1]
    cloud.lose(failed[HOST])
    new = octavia("fail_over", group, failed["id"])
    assert shape([failed, survivor, *cloud.admin.wait([new])]) == [1, 1, 1]


def test_a_failover_succeeds_when_one_of_two_racks_is_lost(cloud, octavia):
    cloud.only("r1", "r2")
    group, amphorae = octavia("create")
    servers = {rack_of(each[HOST]): each["id"] for each in cloud.admin.wait(amphorae)}
    cloud.lose(*SHAPE.rack_hosts["r1"])

    new = octavia("fail_over", group, servers["r1"])

    assert racks(cloud.admin.wait([servers["r2"], new])) == {"r2": 2}

    for host in SHAPE.rack_hosts["r1"]:
        cloud.set_service(host, forced_down=False)
    newer = octavia("fail_over", group, new)

    assert racks(cloud.admin.wait([servers["r2"], newer])) == {"r1": 1, "r2": 1}


def test_a_single_amphora_has_no_group_and_boots_all_the_same(cloud, octavia):
    group, amphorae = octavia("create", loadbalancer_topology="SINGLE")

    assert group is None
    assert shape(cloud.admin.wait(amphorae)) == [1]


@pytest.mark.settings(DEFAULT_RULES)
def test_a_default_rule_parts_amphorae_whose_flavor_has_none(cloud, octavia):
    crowd_all_but_the_first_rack(cloud)

    group, amphorae = octavia("create", amp_flavor_id="small")

    assert shape(cloud.admin.wait(amphorae)) == [1, 1]
    rules = get(cloud, "demo", f"groups/{group}/rules")["rules"]
    assert [each["source"] for each in rules if each["level"] == "rack"] == ["default"]
