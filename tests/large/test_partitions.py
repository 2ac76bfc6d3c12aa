"""Partitions, and the log's reason for a host, when the hosts come from the index."""

from tests.large.test_requests import rack

DEALT = {"holistic:rack": "partition", "holistic:partitions": "7"}


def test_each_partition_gets_one_rack_and_grows_there(fast):
    group = fast.group("anti-affinity")
    first = fast.order(21, group=group, hints=DEALT)
    outcome = fast.call(first)
    fast.caller.build(first, outcome)
    racks = list(map(rack, outcome.hosts))

    assert len(set(racks)) == 7 and racks == racks[:7] * 3
    assert list(map(rack, fast.boot(7, group=group))) == racks[:7]
    (host,) = fast.boot(group=group, hints={"holistic:partition": "other"})
    assert rack(host) not in racks


def test_the_log_names_the_rule_that_kept_a_server_from_the_best_host(fast):
    reason = "Chosen by a rule (holistic:rack:in)"
    best, before = set(map(rack, fast.emptiest(12))), fast.logged(reason)
    other = min(set(range(50)) - best)

    fast.boot(hints={"holistic:rack:in": f"r{other}"})

    assert fast.logged(reason) == before + 1
