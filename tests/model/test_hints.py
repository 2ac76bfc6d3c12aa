import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from nova_holistic.model import faults, hints
from nova_holistic.model.plan import Cause, Refusal, Verdict
from nova_holistic.model.rules import Mode, Rule, RuleSource

LEVELS = ("zone", "rack", "Power-Feed", "host")
UUID = "0b9d1e3c-5a7f-4c21-9d10-3f6e8a2b4c55"


def parse(raw, source=RuleSource.HINT):
    return hints.parse(raw, LEVELS, source)


@pytest.mark.parametrize(
    ("name", "value", "rule"),
    [
        ("holistic:rack", "spread", Rule("rack", "", Mode.SPREAD)),
        (" HOLISTIC : Rack", " Anti_Affinity ", Rule("rack", "", Mode.ANTI_AFFINITY)),
        ("holistic:rack", ["spread", "Spread"], Rule("rack", "", Mode.SPREAD)),
        ("holistic:zone", "soft_spread", Rule("zone", "", Mode.SOFT_ANTI_AFFINITY)),
        (
            "holistic:power_feed:max-servers",
            " 03",
            Rule("Power-Feed", "max_servers", 3),
        ),
    ],
)
def test_spellings_that_are_forgiven(name, value, rule):
    assert parse({name: value}) == hints.Hints(rules=(rule,))


def test_other_hints_are_left_alone():
    raw = {"group": "g", "holistically": "x", "different_failure_domain": "false"}

    assert parse(raw) == hints.Hints()


def test_targets_add_up_over_commas_repeats_and_aliases():
    other = UUID.replace("0b", "1c", 1)

    parsed = parse(
        {"same_rack": f"{UUID.upper()},", "holistic:rack:same_as": [other, UUID]}
    )

    assert parsed.references == (hints.Reference("rack", "same_as", (UUID, other)),)


@pytest.mark.parametrize(
    ("raw", "error"),
    [
        ({"holistic:rak": "spread"}, "Did you mean holistic:rack?"),
        ({"holistic.rack": "spread"}, "Did you mean holistic:rack?"),
        ({"holistic:rack:max_server": "2"}, "Did you mean holistic:rack:max_servers?"),
        ({"holistic:rack:size": "2"}, "Unknown key"),
        ({"holistic:size:in": "2"}, "Unknown key"),
        ({"holistic:rack:max_servers:x": "2"}, "Unknown key"),
        ({"holistic:rack": "sprad"}, "Did you mean spread?"),
        ({"holistic:rack": ""}, "needs a value"),
        ({"holistic:rack": []}, "needs a value"),
        ({"holistic:rack": ["spread", "affinity"]}, "contradictory"),
        ({"holistic:rack": "spread", "holistic:RACK": "none"}, "contradictory"),
        ({"holistic:size": "1.5"}, "whole number"),
        ({"holistic:size": "\N{ARABIC-INDIC DIGIT THREE}"}, "whole number"),
        ({"holistic:size": "100001"}, "from 1 to 100000"),
        ({"holistic:size": "9" * 4000}, "from 1 to 100000"),
        ({"holistic:rack:in": ","}, "from 1 to 100 values"),
        ({"holistic:rack:in": "r," * 101}, "from 1 to 100 values"),
        ({f"holistic:{n}": "x" for n in range(101)}, "At most 100"),
        ({"different_failure_domain": "true"}, "which this cloud does not have"),
        ({"different_failure_domain": "maybe"}, "true or false"),
        ({"same_rack": UUID, "different_rack": UUID}, "contradicts"),
        ({"holistic:host:same_as": UUID, "different_rack": UUID}, "contradicts"),
    ],
)
def test_mistakes_are_named(raw, error):
    assert error in parse(raw).errors[0]


def test_a_stale_key_does_not_take_the_others_with_it():
    parsed = parse({"holistic:row": "spread", "holistic:rack": "affinity"})

    assert parsed.rules == (Rule("rack", "", Mode.AFFINITY),)


def test_a_hint_beats_its_flavor():
    flavor = parse(
        {"holistic:size": "9", "same_rack": UUID, "holistic:rack:in": "r1"},
        RuleSource.FLAVOR,
    )

    merged = parse({"holistic:size": "3", "holistic:rack": "none"}).over(flavor)

    assert merged.size == 3
    assert [reference.key for reference in merged.references] == ["in"]


KEYS = st.sampled_from(["rack", "size", "rack:same_as", "rack:max_servers", "rack:"])


@seed(1)
@settings(max_examples=500, deadline=None, database=None)
@given(KEYS | st.text(), st.text(max_size=300))
def test_any_error_is_short_plain_text(key, value):
    for error in parse({f"holistic:{key}": f"<{value}>\n%s{{}}"}).errors:
        assert len(error) <= faults.MAX_LENGTH
        assert error.isascii() and error.isprintable()
        assert not set(error) & set("<>%{}")


def test_a_fault_with_many_causes_still_fits_and_names_the_pin():
    causes = tuple(Cause(f"holistic:{c * 40}:max_domains=2") for c in "abcdef")

    fault = faults.describe(Refusal(Verdict.RULE, causes, pinned_to_zone=True))

    assert len(fault) <= faults.MAX_LENGTH
    assert causes[0].rule in fault
    assert "other rules in the availability zone" in fault


def test_the_operators_numbers_are_not_shown():
    assert (
        str(Rule("rack", "max_servers", 7, RuleSource.DEFAULT))
        == "holistic:rack:max_servers"
    )
