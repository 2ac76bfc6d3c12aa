"""Servers past a role's planned count, booted as Heat would boot them."""

import pytest

from nova_holistic.sandbox.client import HOST
from tests.e2e.api import get
from tests.e2e.harness import LIVE, SHAPE, rack_of, statuses
from tests.e2e.patterns import set_quota
from tests.e2e.test_patterns import APART, LINKED, PAIR, patterns
from tests.e2e.test_quota import refused
from tests.patterns.helpers import role

__all__ = ["patterns"]


def numbered(patterns, pattern, name, suffix, group=None):
    """As for the role's first server, but with another end to its token."""
    options = patterns.start(pattern, f"{name}.0", group)
    token = options["hints"]["holistic:hold"].removesuffix(".0")
    options["hints"]["holistic:hold"] = token + suffix
    return options


@pytest.mark.long
def test_a_further_server_is_bound_by_ties_and_uplinks(cloud, patterns):
    with cloud.only("r1-h1", "r2-h1"):
        pattern = patterns.hold(PAIR, rules=APART, links=LINKED)
    first, partner = (patterns.boot(pattern, name) for name in ("a.0", "b.0"))
    further = numbered(patterns, pattern, "a", ".1")

    assert "no hold of yours" in cloud.refused(**further, user=cloud.other)
    with cloud.only(rack_of(partner[HOST])):
        assert "between a and b" in cloud.refused(**further)
    (server,) = cloud.boot(**further)
    shown = patterns.show(pattern)
    assert [s["id"] for s in shown["servers"]] == [
        each["id"] for each in (first, server, partner)
    ]
    assert shown["traffic"]["rack"] == 200
    with cloud.only(rack_of(partner[HOST]), server[HOST]):
        assert cloud.act(server, "os-migrateLive", LIVE)[HOST] == server[HOST]
    (tie,) = get(cloud, "admin", "settings")["ties"]
    assert server["id"] in tie["roles"][0]

    cloud.label(SHAPE.rack_hosts[rack_of(partner[HOST])], uplink_mbps="250")
    assert "the uplinks" in cloud.refused(**further)


@pytest.mark.long
def test_unnumbered_servers_take_the_holds_and_then_need_quota(cloud, patterns):
    set_quota(cloud, cores=6)
    rules = {"rack": "partition", "partitions": 3}
    pattern = patterns.hold({"a": role(2, rules=rules), "b": role(3)})
    options = numbered(patterns, pattern, "a", "", cloud.group())

    servers = cloud.burst(*(cloud.later(**options) for _ in range(3)))

    assert statuses(servers) == ["ACTIVE"] * 3 and patterns.held() == 3
    assert cloud.log.count("It takes its hold.") == 2
    assert len({rack_of(each[HOST]) for each in servers}) == 3
    shown = patterns.show(pattern)["servers"][:3]
    assert [each["partition"] for each in shown] == list("123")
    assert "Patterns hold 3" in refused(cloud, **options)
