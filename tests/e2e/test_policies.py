"""Datalog policies, on boots, moves and dry runs."""

import pytest

from nova_holistic.policy.loading import LIBRARY
from nova_holistic.sandbox.client import HOST, IMAGE_ID
from tests.e2e.api import ask
from tests.e2e.harness import LIVE, failing, hosts, racks
from tests.e2e.policing import PAGE, POLICED, cloud, police
from tests.metering import eventually

__all__ = ["cloud", "police"]
pytestmark = POLICED

REFUSAL = "Cannot satisfy a placement policy of this cloud. Ask its operator."


def project(user):
    return user.compute.get_project_id()


def test_a_licence_binds_boots_moves_and_dry_runs(cloud, police):
    police.serve(f'site:licence("{IMAGE_ID}", 2)')

    servers = cloud.boot(count=4, vcpus=4)
    (lone,) = cloud.boot(vcpus=4)

    licensed = set(hosts(servers))
    assert len(licensed) == 2 and lone[HOST] in licensed
    assert cloud.refused(vcpus=12) == REFUSAL
    assert f'would add or worsen licensed-image: error("{IMAGE_ID}")' in cloud.log
    dry_run = ask(cloud, "dry-runs", flavor=cloud.flavor(12), image_id=IMAGE_ID)
    assert dry_run["reason"] == REFUSAL
    moved = cloud.act(lone, "os-migrateLive", LIVE)
    assert {moved[HOST], lone[HOST]} == licensed


@pytest.mark.long
def test_a_server_counts_at_both_ends_of_an_unconfirmed_move(cloud, police):
    police.serve(
        f'site:apart("{project(cloud.demo)}", "{project(cloud.other)}", "rack")'
    )
    server = cloud.put("r1-h1")
    with cloud.only("r2-h1"):
        assert cloud.act(server, "migrate")["status"] == "VERIFY_RESIZE"
    cloud.only("r1", "r2")

    assert cloud.refused(user=cloud.other) == REFUSAL

    cloud.act(server, "confirmResize")
    assert racks(cloud.boot(user=cloud.other, count=2)) == {"r1": 2}


def test_a_policy_for_one_project(cloud, police):
    police.serve(
        f"""holistic:project("{project(cloud.demo)}")
        error(s) :- nova:servers(id=s, host_id=h),
            not holistic:domains(h, "rack", "r4")"""
    )

    assert racks(cloud.boot(count=3)) == {"r4": 3}
    assert "r4" not in racks(cloud.boot(user=cloud.other, count=3))


@pytest.mark.parametrize(
    "condition",
    [
        'nova:servers(id=o, host_id=h, name="old", status="ACTIVE", user_id="{user}")',
        "nova:servers(host_id=h, flavor_id=f), nova:flavors(id=f, vcpus=3)",
        'holistic:allocations(o, h, "VCPU", 3), holistic:inventories(h, c, 16)',
        'holistic:groups(g, _, "affinity", _), holistic:members(g, o), '
        "nova:servers(id=o, host_id=h)",
        'holistic:aggregates(h, _), holistic:properties(h, "colour", "red")',
    ],
    ids=["servers", "flavors", "allocations", "groups", "aggregates"],
)
@pytest.mark.long
def test_the_scheduler_and_the_commands_see_the_same_tables(
    cloud, police, command, condition
):
    cloud.put("r3-h2", vcpus=3, name="old", group=cloud.group("affinity"))
    cloud.label(["r3-h2"], colour="red")
    condition = condition.format(user=cloud.demo.compute.get_user_id())
    police.serve(
        f"""marked(h) :- {condition}
        error(s) :- nova:servers(id=s, host_id=h), not marked(h)"""
    )

    assert command("policy", "query", "marked", "-f", "json").json["rows"] == [
        ["r3-h2"]
    ]
    assert hosts(cloud.boot()) == ["r3-h2"]


@pytest.mark.long
def test_measured_use_steers_a_boot_and_never_refuses_one(cloud, police):
    police.serve((LIBRARY / "memory-headroom.dl").read_text())
    busy, idle = cloud.put("r1-h1"), cloud.put("r2-h1", vcpus=4)
    cloud.only("r1-h1", "r2-h1")
    police.report((busy, 24_000), (idle, 10))

    assert hosts(cloud.boot()) == ["r2-h1"]

    cloud.only("r1-h1")
    assert hosts(cloud.boot()) == ["r1-h1"]


@pytest.mark.parametrize(
    ("page", "cause"),
    [
        ("error(x) :- oops(", "site.dl, line 1, column 18: syntax error"),
        (503, "site.dl: it answers HTTP 503"),
        ("", "site.dl: it is empty"),
    ],
)
def test_a_broken_policy_service_leaves_the_last_good_set(cloud, police, page, cause):
    police.serve(good := "error(s) :- nova:servers(id=s)")

    police.pages[PAGE] = page

    eventually(lambda: cause in cloud.log, "a complaint")
    assert police.in_force()["site.dl"] == good and cloud.refused() == REFUSAL
    assert "hunter2" not in cloud.log


@pytest.mark.parametrize(
    ("condition", "status"),
    [
        ('not holistic:domains(h, "rack", "r1")', "ACTIVE"),
        ("nova:servers(id=o, host_id=h), not equal(s, o)", "ERROR"),
        ("not helped(h)", "ERROR"),
    ],
    ids=["the host alone", "another's presence", "another's absence"],
)
def test_no_alternate_where_a_reschedule_could_make_an_error(
    cloud, police, condition, status
):
    """The failing server is the other one, which the error's row does not name."""
    police.serve(
        f"""helped(h) :- nova:servers(host_id=h, tenant_id="{project(cloud.demo)}")
        error(s) :- nova:servers(id=s, host_id=h, tenant_id="{project(cloud.other)}"),
            {condition}"""
    )

    (server,) = cloud.admin.wait(cloud.start(metadata=failing()))

    assert server["status"] == status
