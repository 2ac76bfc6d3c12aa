"""Names of partitions, and dealing members to them."""

import random
from collections import Counter

import pytest

from nova_holistic.model import hints, partitions
from nova_holistic.model.rules import Mode, partition_count

LEVELS = ("zone", "rack", "host")


@pytest.mark.parametrize(
    ("typed", "name"),
    [(" Broker_A ", "broker-a"), ("007", "7"), ("0", "0"), ("a.1", "a.1")],
)
def test_a_name_has_one_spelling(typed, name):
    assert hints.parse({"holistic:partition": typed}, LEVELS).partition == name


@pytest.mark.parametrize(
    ("key", "value", "error"),
    [
        *(
            ("partition", bad, "takes up to 63 letters")
            for bad in ("a,b", "-1", "a b", "x" * 64, "<b>", "\u212a", "²", "9" * 4000)
        ),
        ("partition", " ", "needs a value"),
        ("partition", ["a", "b"], "contradictory values"),
        *(("partitions", bad, "from 1 to 32") for bad in ("0", "33", "two", "1.5")),
        ("partitons", "2", "Did you mean holistic:partitions?"),
        ("rack", "partitioned", "Did you mean partition?"),
    ],
)
def test_a_bad_name_or_number_is_refused(key, value, error):
    parsed = hints.parse({f"holistic:{key}": value}, LEVELS)

    assert error in parsed.errors[0] and not (parsed.partition or parsed.rules)


def test_a_level_that_is_named_partition_keeps_its_hint():
    raw = {"holistic:partition": "spread", "holistic:partitions": "2"}

    parsed = hints.parse(raw, ("zone", "partition", "host"))

    assert (parsed.rules[0].value, parsed.partition) == (Mode.SPREAD, None)
    assert partition_count(parsed.rules) == 2


@pytest.mark.parametrize(
    ("taken", "servers", "count", "dealt"),
    [
        ("", 4, 3, "1231"),
        ("112", 3, 3, "323"),
        # Named partitions count towards the number.
        ("aab", 2, 2, "ba"),
        ("aab", 2, 3, "11"),
        ("012", 1, 3, "0"),
        # The number has been lowered, and the partitions stay.
        ("11223", 1, 2, "3"),
    ],
)
def test_a_new_server_is_dealt_to_the_smallest(taken, servers, count, dealt):
    assert partitions.deal(taken, servers, count) == list(dealt)


def test_each_turn_breaks_a_tie_in_another_way():
    assert [partitions.deal("1123", 1, 3, turn) for turn in (0, 2)] == [["2"], ["3"]]


@pytest.mark.parametrize(
    ("racks", "count", "moves"),
    [("aabbcc", 3, 0), ("abcdef", 3, 0), ("aaabbc", 2, 0), ("aaabbb", 3, 2)],
)
def test_existing_members_are_dealt_evenly_and_by_rack(racks, count, moves):
    domains = {f"s{n}": rack for n, rack in enumerate(racks)}

    dealt = partitions.deal_in_place({}, domains, count)

    assert set(Counter(dealt.values()).values()) == {len(racks) // count}
    in_rack = [
        Counter(dealt[s] for s in domains if domains[s] == r) for r in set(racks)
    ]
    assert sum(each.total() - max(each.values()) for each in in_rack) == moves


def test_dealing_in_place_gives_each_member_one_whatever_their_order():
    for rng in map(random.Random, range(200)):
        domains = {
            f"s{n}": rng.choice([*"abc", None]) for n in range(rng.randint(0, 9))
        }
        known = {server: rng.choice("1x") for server in domains if rng.random() < 0.3}
        count = rng.randint(1, 4)

        dealt = partitions.deal_in_place(known, domains, count)

        assert dealt.keys() == domains.keys() - known.keys()
        in_turn = partitions.deal(known.values(), len(dealt), count)
        assert sorted(Counter([*known.values(), *dealt.values()]).values()) == sorted(
            Counter([*known.values(), *in_turn]).values()
        )
        backwards = dict(reversed(domains.items()))
        assert partitions.deal_in_place(known, backwards, count) == dealt


@pytest.mark.parametrize(
    ("others", "dealt"),
    [
        # The two partitions are equally small, so the rack breaks the tie.
        ({"s": "b"}, {"s": "2"}),
        # The server in a new rack must leave partition 1 to the one in its rack.
        ({"s": "c", "t": "a"}, {"s": "2", "t": "1"}),
    ],
)
def test_a_member_that_nova_has_placed_joins_the_partition_of_its_rack(others, dealt):
    domains = {"one": "a", "two": "b", **others}

    assert partitions.deal_in_place({"one": "1", "two": "2"}, domains, 2) == dealt
