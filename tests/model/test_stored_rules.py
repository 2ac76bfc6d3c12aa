"""What may be stored for a group, and how it ranks against members' hints."""

import pytest

from nova_holistic.model import stored_rules
from nova_holistic.model.errors import InvalidHint
from nova_holistic.model.inheritance import MemberRules
from nova_holistic.model.rules import Mode
from tests.model.test_inheritance import LEVELS, member, outcome


def requested(text):
    raw = dict(rule.split("=") for rule in text.split())
    return stored_rules.requested(raw, LEVELS, lambda rule: rule)


def stored(text):
    return MemberRules(None, requested(text), settled=True)


def test_a_stored_rule_beats_every_other_source_key_by_key():
    assert outcome(
        stored("rack=spread zone=none"),
        member("old", hint="rack=affinity rack:max_servers=4", settled=True),
        member("new", hint="rack=anti-affinity", flavor="zone:max_servers=2"),
        default="rack=soft-affinity zone=spread",
    ) == ({"rack": "spread", "rack:max_servers": 4}, {})


@pytest.mark.parametrize(
    ("rule", "hint"),
    [
        ("rack=spread", "rack:max_domains=1"),
        ("rack=spread", "host=affinity"),
        ("rack:min_domains=3", "rack=affinity"),
        ("rack=affinity", "rack:max_servers=1"),
        ("rack=partition", "rack:max_domains=1"),
    ],
)
@pytest.mark.parametrize("settled", [False, True])
def test_a_hint_that_contradicts_a_stored_rule_is_dropped(rule, hint, settled):
    others = [member("old", hint=f"{hint} partitions=2", settled=settled)]

    values, rejected = outcome(stored(rule), *others)

    assert values.keys() == {rule.split("=")[0], ":partitions"} and not rejected


@pytest.mark.parametrize(
    ("present", "text", "policy", "error"),
    [
        ({}, "rack=spread", "affinity", "the group's affinity policy"),
        ({}, "rack=partition", "affinity", "the group's affinity policy"),
        ({}, "rack:max_servers=1", "affinity", "the group's affinity policy"),
        ({}, "host=affinity", "anti-affinity", "the group's anti-affinity policy"),
        (
            {"holistic:rack": "affinity"},
            "rack:min_domains=2",
            "soft-affinity",
            "between",
        ),
        (
            {},
            "rack=partition partitions=3 rack:max_domains=2",
            "soft-affinity",
            "between",
        ),
        ({}, "rack=spread rack:in=r1", "soft-affinity", "between holistic:rack:in and"),
        ({}, "size=3", "soft-affinity", "holistic:size is not a rule of a group"),
        ({}, "partition=a", "soft-affinity", "holistic:partition is not a rule"),
        ({}, f"same_rack={'a' * 32}", "soft-affinity", "same_as is not a rule"),
        ({}, "hold=abc", "soft-affinity", "Unknown key"),
        ({}, "rack=spread holistic:rack=affinity", "soft-affinity", "contradictory"),
        ({}, "", "soft-affinity", "at least one rule"),
    ],
)
def test_what_no_group_could_have_is_refused(present, text, policy, error):
    with pytest.raises(InvalidHint, match=error):
        stored_rules.with_rules(present, requested(text), LEVELS, Mode(policy), 1)


def test_a_key_is_stored_and_found_in_one_spelling():
    present = stored_rules.as_stored(requested("Rack:Max-Servers=02 rack=soft_spread"))
    present["holistic:row"] = "spread"

    assert present["holistic:rack:max_servers"] == "2"
    typed = ["RACK:max-servers", "row", "zone"]
    assert stored_rules.stored_names(present, typed, LEVELS) == [
        "holistic:rack:max_servers",
        "holistic:row",
    ]
    with pytest.raises(InvalidHint, match="Did you mean holistic:rack"):
        stored_rules.stored_names(present, ["rak"], LEVELS)


def test_the_names_of_a_stored_in_are_secret_and_its_numbers_are_not():
    assert sorted(map(str, requested("rack:in=r1,r2 rack:max_servers=2"))) == [
        "holistic:rack:in",
        "holistic:rack:max_servers=2",
    ]
