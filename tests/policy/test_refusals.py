"""What is wrong in a policy is refused, with its place and its cause."""

import random
import re

import pytest

from nova_holistic.model.errors import InputError
from nova_holistic.policy.evaluator import PolicyEvaluator
from nova_holistic.policy.loading import LIBRARY
from tests.policy.helpers import facts, policy_set, server
from tests.tools.helpers import EXAMPLE

USED = 'holistic:host_usage(h, "memory", a), holistic:host_usage(h, "cpu", b)'


@pytest.mark.parametrize(
    ("text", "position", "cause"),
    [
        ("p(1)\nerror(x) :- p(x", "2, column 16", "syntax error: expected ')'"),
        ("error(x) :- p(x),, p(x)", "1, column 18", "syntax error"),
        ('p("a)', "1, column 3", "the string does not end"),
        ("p(\u201ca\u201d)", "1, column 3", "straight quotes"),
        ("/* p(1)", "1, column 1", "the comment never ends"),
        ("p(1)\nerror(y) :- p(x)", "2, column 7", "unsafe variable 'y'"),
        ("p(1) error(x) :- p(x), y > 1", "1, column 24", "unsafe variable 'y'"),
        ("p(1) error(x) :- not p(x)", "1, column 24", "unsafe variable 'x'"),
        ("p(x) :- q(x)\nq(x) :- p(x)", "", "recursion is not allowed"),
        ("q(1) p(x) :- q(x), not p(x)", "1, column 24", "recursion is not allowed"),
        ("p(1)\nerror(x) :- p(x, x)", "2, column 13", "column"),
        ("error(h) :- nova:host(h)", "1, column 13", "5"),
        ("error(s) :- nova:servers(id=s, hots_id=1)", "1, column 32", "mean host_id?"),
        ("error(s) :- nova:server(s)", "1, column 13", "did you mean nova:servers?"),
        ("error(s) :- neutronv2:ports(s)", "1, column 13", "no data comes from"),
        (
            "p(1) execute[nova:servers.pause(x)] :- p(x)",
            "1, column 6",
            "execute is not",
        ),
        (
            'error(h) :- holistic:host_usage(h, "mem", _)',
            "1, column 1",
            "no meter 'mem'",
        ),
        (f"error(h) :- {USED}, a * b > 1", "1, column", "linear"),
        ("error[2](1)", "1, column 1", "only a warning has a weight"),
        ("warning[0](1)", "1, column 1", "a weight is a whole number"),
        ("holistic:hosts(1)", "1, column 1", "reserved"),
        (f"error(x) :- x = {'(' * 5000}1{')' * 5000}", "1, column", "nested more than"),
        (f"error(x) :- x = {'1 + ' * 5000}1", "1, column", "nested more than"),
        ("p(1e99)", "1, column 3", "at most 18 digits"),
        (
            "error(a, b, c) :- nova:servers(id=a), "
            "nova:servers(id=b), nova:servers(id=c)",
            "1, column",
            "runaway join",
        ),
        (
            "".join(f"n({n}) " for n in range(100))
            + "\nerror(a, b, c, d) :- n(a), n(b), n(c), n(d)",
            "2, column 1",
            "runaway join",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_check(command, save, text, position, cause):
    result = command("policy", "check", save(text, "bad.dl"))

    assert result.status == 2 and not result.out
    assert f"bad.dl, line {position}" in result.err and cause in result.err


def test_a_join_that_runs_away_only_on_a_large_cloud_is_stopped_there():
    rules = policy_set("error(a, b) :- nova:servers(id=a), nova:servers(id=b), a != b")

    def rows(count):
        cloud = facts(["h"], [server(f"s{n}", "h") for n in range(count)])
        return PolicyEvaluator(rules, cloud).rows()

    assert len(rows(3)) == 6
    with pytest.raises(InputError, match="line 1, column 1: runaway join"):
        rows(5000)


def test_a_fault_in_yaml_is_placed_in_the_file(command, save):
    text = "name: p\nrules:\n  - rule: >\n      error(x) :-\n        nova:srvers(x)\n"

    assert (
        "p.yaml, line 5, column 9"
        in command("policy", "check", save(text, "p.yaml")).err
    )


def test_an_oversized_file(command, save):
    result = command("policy", "check", save("p(1)\n" * 300_000, "big.dl"))

    assert result.status == 2 and "limit of 1 MiB" in result.err


def test_a_misspelt_head_draws_a_remark(command, save):
    result = command("policy", "check", save("eror(h) :- holistic:hosts(h)", "p.dl"))

    assert (
        result.status == 0 and "no rule reads eror; did you mean error?" in result.err
    )


def test_fuzzed_policies_load_or_are_refused_with_a_place():
    files = [*sorted(LIBRARY.iterdir()), EXAMPLE.with_name("special-zone.dl")]
    texts = [re.sub("//.*", "", each.read_text()) for each in files]
    samples = [re.findall(r'"[^"]*"|[\w:.]+(?!-)|:-|\S', each) for each in texts]
    extras = [
        "{",
        "}",
        "not",
        "sum",
        "/",
        "0",
        "-",
        '"',
        "\\",
        "\u0663",
        "1e9",
        "[",
        "]",
        "_",
    ]
    words = [*extras, *(word for sample in samples for word in sample)]
    cloud = facts(
        ["r1-h1", "r2-h1"], [server("a", "r1-h1", used=900), server("b", "r1-h1")]
    )
    luck, loaded = random.Random(0), 0
    for _ in range(4000):
        tokens = list(luck.choice(samples))
        for _ in range(luck.randint(1, 3)):
            at = luck.randrange(len(tokens))
            tokens[at : at + luck.randint(0, 2)] = luck.sample(
                words, luck.randint(0, 2)
            )
        try:
            PolicyEvaluator(policy_set(" ".join(tokens)), cloud).rows()
            loaded += 1
        except InputError as error:
            assert re.match(r"p\.dl, line \d+, column \d+: \S", str(error)), tokens
    assert 100 < loaded < 3000
