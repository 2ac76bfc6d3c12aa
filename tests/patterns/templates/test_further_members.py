"""Whose pools the members of a resource group use, when it grows."""

from unittest import mock

import pytest

from nova_holistic.patterns.hot import further
from nova_holistic.scheduler.patterns.planning import PatternPlanner
from tests.patterns.helpers import LEVELS, UNKNOWN
from tests.patterns.templates.helpers import (
    dump,
    group,
    read,
    request,
    server,
    template,
    typed,
)

NEAR = {"scheduler_hints": {"holistic:near": "rack"}}


def attachment(instance, volume):
    return typed(
        "OS::Cinder::VolumeAttachment", instance_uuid=instance, volume_id=volume
    )


def member(flavor="small", **volume):
    resources = {
        "server": server(flavor),
        "data": typed("OS::Cinder::Volume", size=1, **volume),
        "link": attachment({"get_resource": "server"}, {"get_resource": "data"}),
    }
    return template(parameters={"n": {"type": "string"}}, resources=resources)


MEMBER = typed("member.yaml", n="%index%")


def lenders(resources, **files):
    files = {f"{name}.yaml": each for name, each in files.items()}
    (site,) = read(request(resources=resources, files=files)).rewrite.found.sites
    return further.lenders(site)


def test_further_members_borrow_from_the_planned_ones_in_turn():
    db = group(2, MEMBER)
    db["properties"]["removal_policies"] = [{"resource_list": ["1"]}]

    found = lenders({"db": db}, member=member(**NEAR))

    assert [found[str(n)] for n in (0, 2, 3, 4, 999)] == ["0", "2", "2+", "0+", "2+"]
    assert len(found) == 1000


def test_groups_inside_each_other_may_both_grow():
    inner = template(resources={"inner": group(3, MEMBER)})

    found = lenders(
        {"db": group(2, typed("inner.yaml"))}, inner=inner, member=member(**NEAR)
    )

    assert [found[each] for each in ("1-2", "1-4", "3-5")] == ["1-2", "1-1+", "1-2+"]
    assert len(found) < 1100


def test_nothing_is_lent_if_another_group_has_the_volumes():
    """Which server a further volume would be attached to is not known."""
    disk = template(
        resources={"data": typed("OS::Cinder::Volume", size=1, **NEAR)},
        outputs={"OS::stack_id": {"value": {"get_resource": "data"}}},
    )
    first = [{"get_attr": [name, "refs", 0]} for name in ("db", "disks")]
    resources = {
        "db": group(1, server()),
        "disks": group(1, typed("disk.yaml")),
        "link": attachment(*first),
    }

    assert not lenders(resources, disk=disk)


@pytest.mark.parametrize("rule", [{}, NEAR])
def test_a_volume_in_a_zone_of_its_own_borrows_only_for_a_rule(rule):
    """Without a rule it gets no pool's token, and so would not follow the lender's."""
    zoned = member(availability_zone={"get_param": "n"}, **rule)

    assert bool(lenders({"db": group(2, MEMBER)}, member=zoned)) == bool(rule)


def test_a_rule_that_only_the_cloud_implies_refuses_no_template():
    scaling = typed("OS::Heat::AutoScalingGroup", min_size=2, resource=MEMBER)
    resources = {"db": group(1, MEMBER), "web": scaling, "odd": typed("odd.yaml", n="")}
    files = {"member.yaml": dump(member()), "odd.yaml": dump(member(UNKNOWN))}
    worker = mock.Mock(settings=mock.Mock(levels=LEVELS, cross_az_attach=False))
    question = {
        "file": "top.yaml",
        "text": dump(template(resources=resources)),
        "inputs": {"files": files},
        "parameters": {},
        "groups": {},
    }

    pattern = PatternPlanner(worker, None, None, question).pattern

    assert list(pattern.roles) == ["db.server", "web.server"]
    assert [(v.name, *v.relations) for _, v in pattern.volumes()] == [
        ("[db.data]", ("server", "zone", True))
    ]
    assert len(pattern.unattached_volumes) == 3
