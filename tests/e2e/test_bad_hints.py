import pytest

from tests.e2e.harness import shape

BAD = {
    "rak=spread": "Unknown key 'holistic:rak'. Did you mean holistic:rack?",
    "rack=sprad": "Unknown value 'sprad' for holistic:rack. Did you mean spread?",
    "rack:max_domains=1": "contradiction between holistic:rack:max_domains=1 and",
    "rack:max_servers=0": "a whole number from 1 to 100000, not '0'",
    "rack:min_domains=-2": "a whole number from 1 to 100000, not '-2'",
    f"size={10**30}": "a whole number from 1 to 100000",
    "rack=" + "x" * 20_000: "too long: the limit is 4096 characters",
    "y" * 20_000 + "=spread": f"Unknown key 'holistic:{'y' * 31}...'",
    "rack:same_as=web-1": "takes server UUIDs, not 'web-1'",
    "rack=<b>\x1b[2J\n%s": r"'\u003cb\u003e\u001b\u005b2J\u000a\u0025s'",
}


@pytest.mark.settings({"holistic.batch_window": "2"})
def test_bad_hints_harm_neither_their_batch_nor_later_boots(cloud):
    group = cloud.group()
    first = cloud.boot("rack=spread", group=group)

    servers = cloud.burst(
        *(cloud.later(rule, "zone=affinity", group=group) for rule in BAD),
        *[cloud.later(group=group)] * 2,
    )

    for server, expected in zip(servers, BAD.values(), strict=False):
        assert expected in server["fault"]["message"]
        assert not cloud.allocation(server)
    # Had the valid hint beside a bad one counted, only one zone would be open.
    assert shape(first + servers + cloud.boot(group=group)) == [1] * 4
    assert "x" * 100 not in cloud.log
    assert "\x1b[2J" not in cloud.log


@pytest.mark.settings({"holistic.batch_window": "2"})
def test_a_bad_hint_is_refused_before_any_batch_or_solve(cloud):
    cloud.refused("rack=sprad", group=cloud.group())

    assert "Refused: Unknown value" in cloud.log
    assert "Deciding" not in cloud.log
    cloud.boot()
    assert "Deciding" in cloud.log
