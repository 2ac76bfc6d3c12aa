import pytest

from nova_holistic.model import hints, option_parsing
from nova_holistic.model.errors import ConfigurationError
from nova_holistic.model.inheritance import MemberRules, merge_rules
from nova_holistic.model.rules import Mode, RuleSource

LEVELS = ("zone", "rack", "host")


def rules(text, source):
    raw = dict(f"holistic:{rule}".split("=") for rule in text.split())
    return hints.parse(raw, LEVELS, source).rules


def member(name, hint="", flavor="", settled=False):
    stated = rules(hint, RuleSource.HINT) + rules(flavor, RuleSource.FLAVOR)
    return MemberRules(name, stated, settled)


def outcome(*members, default="", policy="soft-anti-affinity"):
    agreement = merge_rules(members, rules(default, RuleSource.DEFAULT), Mode(policy))
    values = {f"{r.level}:{r.key}".rstrip(":"): r.value for r in agreement.rules}
    return values, agreement.rejected


def test_a_hint_beats_a_flavor_which_beats_a_default_key_by_key():
    assert outcome(
        member("old", flavor="rack=affinity rack:max_servers=5"),
        member("new", hint="rack=soft-affinity"),
        default="rack=spread rack:max_servers=9 zone=affinity",
    ) == ({"rack": "soft-affinity", "rack:max_servers": 5, "zone": "affinity"}, {})


def test_among_flavors_the_oldest_wins_even_while_it_waits():
    assert outcome(
        member("old", flavor="rack=affinity"),
        member("new", flavor="rack=spread", settled=True),
    ) == ({"rack": "affinity"}, {})


def test_none_cancels_what_ranks_below_it_at_its_level():
    assert outcome(
        member("a", hint="rack=none rack:max_domains=3", flavor="rack:max_servers=1"),
        default="rack:min_domains=2 zone=spread",
    ) == ({"rack:max_domains": 3, "zone": "spread"}, {})


def test_a_differing_hint_is_refused_and_states_nothing():
    values, rejected = outcome(
        member("waiting", hint="rack=affinity zone=spread"),
        member("placed", hint="rack=spread", settled=True),
    )

    assert values == {"rack": "spread"}
    assert "differs from the group's holistic:rack=spread" in rejected["waiting"]


@pytest.mark.parametrize(
    ("hint", "policy", "is_refused"),
    [
        ("rack:min_domains=3 rack:max_domains=2", "soft-affinity", True),
        ("rack=spread rack:max_domains=1", "soft-affinity", True),
        ("rack=affinity rack:min_domains=2", "soft-affinity", True),
        ("rack=anti-affinity", "affinity", True),
        ("host=affinity", "anti-affinity", True),
        ("host=affinity zone=spread", "soft-affinity", True),
        ("rack=spread rack:min_domains=1 rack:max_domains=1", "soft-affinity", False),
        ("rack=affinity", "anti-affinity", False),
        ("rack=soft-spread", "affinity", False),
        ("zone=affinity rack=spread", "anti-affinity", False),
    ],
)
def test_contradictions_are_refused_at_the_first_boot(hint, policy, is_refused):
    _, rejected = outcome(member("a", hint), policy=policy)

    assert ("contradiction" in rejected.get("a", "")) is is_refused


def test_a_contradiction_across_members_refuses_the_newcomer():
    _, rejected = outcome(
        member("a", "rack:min_domains=3"),
        member("b", "rack:max_domains=2"),
        member("c"),
    )

    assert list(rejected) == ["b"]


def test_default_rules_are_read_as_operators_write_them():
    lines = [
        "Soft_Affinity : holistic:rack=affinity,\n\nsoft-affinity: zone = Affinity"
    ]

    assert option_parsing.parse_default_rules(lines, LEVELS) == {
        Mode.SOFT_AFFINITY: rules("rack=affinity zone=affinity", RuleSource.DEFAULT)
    }


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("rack=spread", "Unknown policy.*Valid choices: affinity, anti-affinity"),
        ("affinity: rack=spread", "contradiction"),
        ("affinity: holistic:size=3", "not a rule of a group"),
        ("affinity: rack:in=r1", "not a rule of a group"),
        ("affinity: rack", "needs a value"),
    ],
)
def test_wrong_default_rules_are_refused(line, message):
    with pytest.raises(ConfigurationError, match=message):
        option_parsing.parse_default_rules([line], LEVELS)


@pytest.mark.parametrize("levels", [["size"], ["Zone"], ["a-b", "a_b"], ["a:b"]])
def test_wrong_levels_are_refused(levels):
    with pytest.raises(ConfigurationError, match=levels[-1]):
        option_parsing.check_levels(levels)
