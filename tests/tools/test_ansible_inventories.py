"""Host lists from Ansible. The listings have the form that ansible-core 2.19 prints."""

import json

import pytest

from nova_holistic.labelling import reading
from nova_holistic.model.errors import InputError


def listing(groups=(), **hostvars):
    root = {
        "_meta": {"hostvars": hostvars, "profile": "inventory_legacy"},
        "all": {"children": ["ungrouped", "control", "compute"]},
        "control": {"hosts": ["control1"]},
        "compute": {"hosts": list(hostvars)},
    }
    return json.dumps(root | dict(groups), indent=4)


def domains(host_list):
    return {entry.host: entry.domains for entry in host_list.hosts.values()}


LISTING = listing(
    h1={"rack": "r1", "power": "a", "hostname": "other", "mounts": [{"path": "/"}]},
    h2={"rack": 7, "az": "north", "password": {"__ansible_vault": "$ANSIBLE_VAULT"}},
    h3={"rack": {"__ansible_unsafe": "r3"}, "url": "{{ base }}/h3"},
    h4={"rack": None},
    storage1={"ansible_user": "root"},
)


@pytest.mark.parametrize("name", ["inventory.json", "inventory", "inventory.txt"])
def test_a_listing_gives_racks_alone(save, name):
    assert domains(reading.read(save(LISTING, name))) == {
        "h1": {"rack": "r1"},
        "h2": {"rack": "7"},
        "h3": {"rack": "r3"},
    }


@pytest.mark.parametrize("zone", ["zone", "az", "availability_zone"])
def test_other_variables_are_levels_when_named(save, zone):
    host_list = reading.read(save(LISTING, "inventory.json"), ["power", zone])

    assert domains(host_list) == {"h1": {"power": "a"}, "h2": {"zone": "north"}}


INVENTORIES = {
    "multinode": "[control]\ncontrol1\n\n[compute]\nh1 rack=r1\nh2 rack=r2\n",
    "hosts.ini": "# Hosts\r\n[r1]  # first\r\nh[1:4]\r\n\r\n[r1:vars]\r\nrack=r1\r\n",
    "ungrouped": "h1 rack=r1\nh2 rack=r2\n",
    "commas": "[compute]\nh1 rack=r1\n\n[compute:vars]\nname=a,host\n",
    "tags": "h1 rack=r1 tags=a,host,role\nh2 rack=r2\n",
    "tabs": "[compute]\nhost\track=r1\nh2\track=r2\n",
    "all.yml": "all:\n  children:\n    r1:\n      hosts: {h1: {rack: r1}}\n",
    "groups.yaml": "empty:\ncompute:\n  hosts:\n    h1:\n  vars: {rack: r1}\n",
}


@pytest.mark.parametrize("name", INVENTORIES)
def test_the_owner_of_an_inventory_is_told_to_list_it(save, name):
    with pytest.raises(InputError, match="ansible-inventory -i INVENTORY --list"):
        reading.read(save(INVENTORIES[name], name))


@pytest.mark.parametrize(
    "text",
    [
        "[Hosts]\nhost,rack,notes\nh1,r1,\n",
        "Exported on=Monday\nhost,rack,notes\nh1,r1,a=b\n",
        "- host: h1\n  rack: r1\n  notes: a b=c",
    ],
)
def test_other_lists_are_not_taken_for_inventories(save, text):
    assert domains(reading.read(save(text, "hosts"))) == {"h1": {"rack": "r1"}}


FAULTS = {
    "line 5: rack is a template": listing(h1={"rack": "{{ inventory_hostname[:2] }}"}),
    "line 5: rack is encrypted": listing(h1={"rack": {"__ansible_vault": "x"}}),
    "line 5: .*rack.*expected text": listing(h1={"rack": ["r1", "r2"]}),
    "line 5: Ansible read rack as 1.1,": listing(h1={"rack": 1.10}),
    "line 5: Ansible read rack as false,": listing(h1={"rack": False}),
    "without --export": listing({"r1": {"vars": {"rack": "r1"}}}, h2={"rack": "r2"}),
    "no host has the variable rack": listing(h1={"cabinet": "r1"}),
    "expected a mapping under h1": listing(h1="r1"),
    "expected a mapping under hostvars": '{"_meta": {}}',
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_listing_that_would_mislabel_is_refused(save, cause):
    with pytest.raises(InputError, match=cause):
        reading.read(save(FAULTS[cause], "inventory.json"))
