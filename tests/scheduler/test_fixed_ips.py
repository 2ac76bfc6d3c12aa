"""Whether a plan sees that the subnets and addresses of its ports are taken."""

import json
import time
from unittest import mock

import pytest

from nova_holistic.decision.ports import Conflict
from nova_holistic.scheduler.patterns import holding, planning
from nova_holistic.store.database import Database
from nova_holistic.store.records import Records
from tests.patterns.helpers import LEVELS, role
from tests.scheduler.neutron import Neutron
from tests.scheduler.test_growth import hold, pattern

SUBNET = {"network": "net", "subnet": "subnet-a"}
IN_POOL, OUTSIDE_POOL = "10.0.0.5", "10.0.0.200"
FULL = "addresses, which ran out. Subnet subnet-a has too few"


@pytest.fixture
def worker(tmp_path, monkeypatch):
    monkeypatch.setattr(planning.role_requests, "build", lambda *_: [])
    monkeypatch.setattr(planning, "checks", mock.Mock())
    found = mock.Mock(records=Records(Database.at(f"sqlite:///{tmp_path}/db")))
    found.settings.levels, found.configuration.volume_secret = LEVELS, None
    found.networks.client = Neutron(a=2, b=50)
    return found


def planner(worker, **roles):
    ports = [{"network": "net", "subnets": ["subnet-a"]}]
    question = {
        "file": "p.json",
        "text": json.dumps({"servers": roles}),
        "servers": {name: {"ports": ports} for name in roles},
        "ports_left": None,
    } | {key: {} for key in ("inputs", "parameters", "groups")}
    return planning.PatternPlanner(worker, None, mock.Mock(), question)


def refusal(worker, **roles):
    try:
        planner(worker, **roles).place(mock.Mock())
    except planning.DoesNotFit as error:
        return str(error)
    return ""


def at(address):
    return role(networks={"network": "net", "fixed_ip": address})


def record(worker, key, **roles):
    """Record the hold of the role "a"."""
    planned, its = planner(worker, **roles), hold(key, 0)
    its["terms"]["fixed_ips"] = planned.fixed_ips_of(planned.pattern.roles["a"])
    row = pattern(key, "x") | {"expires": int(time.time()) + 600}
    worker.records.add(row, [its | {"pattern": key}])
    return planned


def test_all_roles_share_the_addresses_of_a_subnet(worker):
    two = role(2, networks=SUBNET)

    assert not refusal(worker, a=two)
    assert FULL in refusal(worker, a=two, b=role(networks=SUBNET))
    assert FULL in refusal(worker, a=two, b=at(IN_POOL))
    assert not refusal(worker, a=two, b=at(OUTSIDE_POOL))
    worker.networks.client.add_port("a")
    assert FULL in refusal(worker, a=two)


@pytest.mark.parametrize("address", [IN_POOL, OUTSIDE_POOL])
def test_an_address_that_a_port_has_is_refused(worker, address):
    fixed_ips = [{"subnet_id": "subnet-a", "ip_address": address}]
    worker.networks.client.add_port(fixed_ips=fixed_ips)

    assert f"{address} is in use" in refusal(worker, a=at(address))
    assert not refusal(worker, a=at("10.0.0.6"))


def test_the_holds_of_other_patterns_count_until_they_end(worker):
    record(worker, "other", a=at(IN_POOL))

    assert "in use or held" in refusal(worker, a=at(IN_POOL))
    assert FULL in refusal(worker, a=role(2, networks=SUBNET))
    worker.records.end_holds(["other0"])
    assert not refusal(worker, a=at(IN_POOL), b=role(networks=SUBNET))


def test_a_hold_that_has_raced_another_for_an_address_is_undone(worker, monkeypatch):
    monkeypatch.setattr(holding, "checks", mock.Mock())
    ours = record(worker, "ours", a=at(IN_POOL))
    reserver = holding._HoldReserver(ours, mock.Mock(pattern_id="ours"), None)
    reserver._verify_totals()

    record(worker, "racer", a=at(IN_POOL))

    with pytest.raises(Conflict, match="in use or held"):
        reserver._verify_totals()


def test_ports_that_name_no_subnet_cost_no_call(worker):
    assert not refusal(worker, a=role(9, networks="net"))
    assert not worker.networks.client.calls


def test_a_plan_goes_on_if_neutron_does_not_count(worker, caplog):
    fail = mock.Mock(side_effect=OSError)
    worker.networks.client.before["network-ip-availabilities"] = fail

    assert not refusal(worker, a=role(9, networks=SUBNET))
    assert "Neutron does not answer" in caplog.text
