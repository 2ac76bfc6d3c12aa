"""Holds and servers share one quota, and nobody looks ahead past it."""

from functools import partial

import pytest
from keystoneauth1 import adapter

from nova_holistic.sandbox import accounts
from tests.e2e.api import ask, get
from tests.e2e.harness import statuses
from tests.e2e.patterns import detail, set_quota
from tests.e2e.test_links import shelve
from tests.e2e.test_patterns import PAIR, patterns
from tests.patterns.helpers import role

__all__ = ["patterns"]

UNIFIED_NAMES = {"instances": "servers", "cores": "class:VCPU"}


def identity(cloud):
    url = cloud.sandbox.env("admin")["OS_AUTH_URL"]
    return adapter.Adapter(cloud.admin.compute.session, endpoint_override=url)


def use_unified_limits(cloud):
    """As Nova's guide has it, with a reader of the whole system."""
    env, keystone = cloud.sandbox.env("service"), identity(cloud)
    (reader,) = keystone.get("/roles", params={"name": "reader"}).json()["roles"]
    user = cloud.service.compute.get_user_id()
    keystone.put(f"/system/users/{user}/roles/{reader['id']}")
    options = {
        "auth_type": "password",
        "auth_url": env["OS_AUTH_URL"],
        "username": env["OS_USERNAME"],
        "password": env["OS_PASSWORD"],
        "user_domain_id": "default",
        "system_scope": "all",
        "endpoint_service_type": "compute",
        "endpoint_region_name": accounts.REGION,
    }
    cloud.configure(
        {
            "quota.driver": "nova.quota.UnifiedLimitsDriver",
            # So no limit binds until it is registered.
            "quota.unified_limits_resource_list": "",
            **{f"oslo_limit.{name}": value for name, value in options.items()},
        }
    )


def set_unified_limits(cloud, **limits):
    keystone = identity(cloud)
    (nova,) = keystone.get("/services", params={"type": "compute"}).json()["services"]
    scope = {"service_id": nova["id"], "region_id": accounts.REGION}
    project = cloud.demo.compute.get_project_id()
    for name, most in limits.items():
        made = {"registered_limits": {"default_limit": most}}
        if name in UNIFIED_NAMES:
            made = {
                "registered_limits": {"default_limit": -1},
                "limits": {"project_id": project, "resource_limit": most},
            }
        for kind, fields in made.items():
            entry = {**scope, **fields, "resource_name": UNIFIED_NAMES.get(name, name)}
            (found,) = keystone.post(f"/{kind}", json={kind: [entry]}).json()[kind]
            cloud.undo.callback(keystone.delete, f"/{kind}/{found['id']}")


@pytest.fixture
def limit(cloud):
    return partial(set_quota, cloud)


def refused(cloud, *rules, **options):
    """Nova counts a refused server until it is deleted."""
    before = {each["id"] for each in cloud.demo.servers()}
    reason = cloud.refused(*rules, **options)
    cloud.demo.delete({each["id"] for each in cloud.demo.servers()} - before)
    return reason


def check_whichever_comes_first(cloud, patterns):
    pattern = patterns.hold({"a": role(3)})

    assert refused(cloud, vcpus=2) == (
        "The project's quota leaves 1 cores, and this needs 2. Patterns hold 3 until "
        "they are deployed or deleted."
    )
    (server,) = cloud.boot()
    assert "leaves 0 cores" in detail(patterns.try_hold({"a": role()}))[1]
    # The quota is full, but these take only what was held for them.
    boots = (cloud.later(**patterns.start(pattern, f"a.{n}")) for n in (0, 1))
    assert statuses(cloud.burst(*boots)) == ["ACTIVE"] * 2
    assert "leaves 0 cores" in refused(cloud)

    cloud.demo.delete([server["id"]])
    assert detail(patterns.try_hold(PAIR))[0] == 409
    assert patterns.try_hold({"a": role()}).ok
    assert sum(cloud.vcpus_used().values()) == 4


def check_parallel_boots(cloud, patterns):
    patterns.hold({"a": role(2)})

    servers = cloud.burst(*(cloud.later() for _ in range(4)))

    assert statuses(servers) == ["ACTIVE"] * 2 + ["ERROR"] * 2


def check_sizes(cloud, patterns):
    """The cloud has 4 racks, and the project may have 3 servers."""
    group = cloud.group()

    def reasons(size):
        rules = ("rack=anti-affinity", f"size={size}")
        (server,) = cloud.demo.wait(cloud.start(*rules, group=group))
        explained = get(cloud, "demo", f"servers/{server['id']}/explanation")
        cloud.demo.delete([server["id"]])
        return server.get("fault", {}).get("message"), explained

    fault, explained = reasons(4)
    assert (fault, explained) == reasons(5)
    assert fault.endswith("size needs more than the project's quota of 3 servers.")
    assert fault.endswith(explained["reason"]) and not explained["suggestions"]
    for count in (4, 5):
        servers = {"a": role(count, rules={"rack": "anti-affinity"})}
        assert patterns.plan(servers, "demo")["reason"] == (
            f"The project's quota leaves 3 servers, and this needs {count}."
        )
    cloud.boot("rack=anti-affinity", "size=3", group=group)


def test_holds_and_servers_share_the_quota_whichever_comes_first(
    cloud, patterns, limit
):
    limit(cores=4)
    check_whichever_comes_first(cloud, patterns)


def test_parallel_boots_get_just_what_the_holds_leave(cloud, patterns, limit):
    limit(cores=4)
    check_parallel_boots(cloud, patterns)


def test_a_token_pays_for_one_server_of_the_size_that_was_held(cloud, patterns, limit):
    limit(cores=3)
    pattern = patterns.hold({"a": role(3)})
    first = patterns.start(pattern, "a.0")

    assert "leaves 0 cores" in refused(cloud, **first | {"flavor": cloud.flavor(2)})
    twins = cloud.burst(cloud.later(**first), cloud.later(**first))
    assert statuses(twins) == ["ACTIVE", "ERROR"]


def test_a_resize_shares_the_quota_and_a_migration_is_free(cloud, patterns, limit):
    limit(cores=4)
    (server,) = cloud.boot(vcpus=2)
    patterns.hold(PAIR)

    assert cloud.act(server, "resize", {"flavorRef": cloud.flavor(3)})["status"] == (
        "ACTIVE"
    )
    assert cloud.act(server, "migrate")["status"] == "VERIFY_RESIZE"
    cloud.act(server, "confirmResize")
    cloud.act(server, "resize", {"flavorRef": cloud.flavor(1)})
    # It may yet be reverted, which the scheduler is not asked about.
    assert detail(patterns.try_hold({"a": role()}))[0] == 409
    assert "leaves 0 cores" in refused(cloud)
    cloud.act(server, "confirmResize")
    assert patterns.try_hold({"a": role()}).ok


def test_a_users_own_quota_counts_that_users_holds(cloud, patterns):
    path = f"/os-quota-sets/{cloud.demo.compute.get_project_id()}"
    user = {"user_id": cloud.demo.compute.get_user_id()}
    cloud.admin.compute.put(path, params=user, json={"quota_set": {"cores": 2}})
    cloud.undo.callback(cloud.admin.compute.delete, path, params=user)

    assert detail(patterns.try_hold({"a": role(3)}))[0] == 409
    patterns.hold(PAIR)
    assert cloud.refused().startswith("The user's quota leaves 0 cores")


def test_a_size_past_the_quota_is_refused_whatever_the_hardware(cloud, patterns, limit):
    limit(instances=3)
    check_sizes(cloud, patterns)


@pytest.mark.long
def test_a_size_counts_members_at_their_own_flavors(cloud, limit):
    limit(cores=7, server_group_members=5)
    group = cloud.group()
    cloud.boot(group=group, count=3)
    (gone,) = cloud.boot(group=group)
    cloud.demo.delete([gone["id"]])

    assert "quota of 7 cores" in refused(cloud, "size=5", group=group, vcpus=3)
    assert "quota of 5 servers in one group" in refused(cloud, "size=6", group=group)
    cloud.boot("size=5", group=group, vcpus=2)


def test_a_tenants_dry_run_stops_at_the_quota(cloud, limit):
    policy = cloud.sandbox.nova_conf.with_name("policy.yaml")
    policy.write_text('"holistic:dry_run": "role:member"')
    cloud.undo.callback(policy.write_text, "{}")
    limit(instances=3)
    hints = {"group": cloud.group()}
    cloud.boot(**hints)

    def reason(count, user="demo"):
        rule = "rack=anti-affinity"
        return ask(cloud, "dry-runs", rule, user=user, hints=hints, count=count)[
            "reason"
        ]

    assert reason(2) is None and reason(3, "admin") is None
    assert reason(3) == reason(4) and "quota of 3 servers" in reason(3)


def test_a_patterns_groups_need_quota(cloud, patterns, limit):
    groups = cloud.demo.compute.get("/os-server-groups").json()["server_groups"]
    limit(server_groups=len(groups) + 1, server_group_members=2)
    apart = {"rules": {"host": "anti-affinity"}}

    def reason(**servers):
        return patterns.plan(servers, "demo")["reason"]

    assert "1 server groups" in reason(a=role(2, **apart), b=role(2, **apart))
    assert "2 servers in one group" in reason(a=role(3, **apart))
    assert reason(a=role(2, **apart), b=role(3)) is None


@pytest.mark.long
def test_under_unified_limits(cloud, patterns):
    check_under_unified_limits(
        cloud,
        patterns,
        ({"cores": 4}, check_whichever_comes_first),
        ({}, check_only_a_registered_limit_of_zero_binds),
    )


@pytest.mark.long
def test_the_rest_under_unified_limits(cloud, patterns):
    check_under_unified_limits(
        cloud,
        patterns,
        ({"cores": 4}, check_parallel_boots),
        ({"instances": 3}, check_sizes),
        ({"instances": 2}, check_servers_are_counted_once),
        ({"cores": 2}, check_unshelving),
    )


@pytest.mark.long
@pytest.mark.settings({"quota.count_usage_from_placement": "true"})
def test_legacy_quotas_that_count_in_placement(cloud, patterns, limit):
    limit(cores=4)
    check_whichever_comes_first(cloud, patterns)


def check_under_unified_limits(cloud, patterns, *checks):
    """Several in one test, since each change of Nova's options costs a restart."""
    use_unified_limits(cloud)
    for limits, check in checks:
        set_unified_limits(cloud, **limits)
        check(cloud, patterns)
        patterns.delete_all()
        cloud.clean()


def check_servers_are_counted_once(cloud, patterns):
    """Here Nova counts a server from the moment that it is asked for."""
    pattern = patterns.hold({"a": role()})

    cloud.boot()
    assert "leaves 0 servers" in refused(cloud)
    patterns.boot(pattern, "a.0")


def check_unshelving(cloud, patterns):
    """Here a shelved server takes no cores."""
    (server,) = cloud.boot()
    shelve(cloud, server)
    patterns.hold(PAIR)

    assert cloud.act(server, "unshelve")["status"] == "SHELVED_OFFLOADED"
    patterns.delete_all()
    assert cloud.act(server, "unshelve")["status"] == "ACTIVE"


def check_only_a_registered_limit_of_zero_binds(cloud, patterns):
    """Nova's API shows 0 for a limit that is not registered, too."""
    grouped = {"a": role(2, rules={"host": "anti-affinity"})}

    assert patterns.try_hold(grouped).ok
    set_unified_limits(cloud, server_groups=0)
    assert "leaves 0 server groups" in detail(patterns.try_hold(grouped))[1]


def test_a_flavors_size_does_not_limit_a_server_with_no_group(cloud, limit):
    limit(instances=3)

    cloud.boot(flavor=cloud.flavor(1, "size=4"))


def test_the_servers_that_a_size_must_avoid_count_towards_the_quota(cloud, limit):
    """Or with a quota of 3 servers, a tenant could ask about 5 racks."""
    limit(instances=3)
    (other,) = cloud.boot()
    rules = ("rack=anti-affinity", f"rack:different_from={other['id']}")

    assert "quota of 3 servers" in refused(cloud, *rules, "size=3", group=cloud.group())
    cloud.boot(*rules, "size=2", group=cloud.group())
