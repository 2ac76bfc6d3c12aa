"""The language and its files, through ``policy`` and ``simulate``."""

import json

import pytest

from tests.rebalance.helpers import hosts, server
from tests.tools.helpers import EXAMPLE, group

SPECIAL_ZONE = EXAMPLE.with_name("special-zone.dl")
CLOUD = {
    "hosts": hosts("r1-h1", "r1-h2"),
    "servers": [
        server("a", "r1-h1", 500, used=500, project="p", user="u", flavor="m"),
        server("b", "r1-h1", 300, used=260, project="q"),
    ],
}


@pytest.fixture
def query(command, save):
    def run(content, table="t", name="p.dl"):
        words = ("--cloud", save(CLOUD), "--policy", save(content, name), "-f", "json")
        result = command("policy", "query", table, *words)
        assert result.status == 0, result.err
        return result.json["rows"]

    return run


@pytest.fixture
def simulate(command, save):
    def run(policy, *servers, name="p.dl"):
        cloud = save(
            CLOUD | {"groups": [group()], "servers": [*CLOUD["servers"], *servers]}
        )
        found = command(
            "simulate", cloud, "--policy", save(policy, name), "-f", "json"
        ).json
        return {
            each["server"]: each.get("host")
            for key in ("placements", "refusals")
            for each in found[key]
        }

    return run


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("n(2) t(y) :- n(x), builtin:plus(x, 1, y), lt(x, y)", [[3]]),
        ("n(2); t(y) :- n(x), y = (x + 1) * 0.5, y != 2.", [[1.5]]),
        ("t(s) :- nova:servers(id=s, tenant_id='p') # a comment", [["a"]]),
        ("t(h) :- holistic:hosts(h), not nova:servers(host_id=h)", [["r1-h2"]]),
        ("t(n) :- n = count { p : nova:servers(tenant_id=p) }", [[2]]),
        ("t(n) :- n = sum { m : holistic:allocations(s, h, c, m) }", [[800]]),
        ('t(n) :- n = min { m : holistic:host_usage(h, "memory", m) }', [[0]]),
        ('t(n) :- n = max { m : holistic:server_usage(s, h, "memory", m) }', [[500]]),
        ("t(n, r) :- nova:flavors(name=n, ram=r)", [["m", 500]]),
    ],
)
def test_the_language(query, text, rows):
    assert query(text) == rows


RULE = SPECIAL_ZONE.read_text()
FLAT = " ".join(RULE.splitlines()[1:])
DOCUMENT = {
    "name": "Zones",
    "kind": "nonrecursive",
    "rules": [{"rule": FLAT, "comment": "c"}],
}


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (RULE, "p.dl"),
        (RULE.replace("\n", "\r\n").encode("utf-8-sig"), "p.dl"),
        (RULE.encode("utf-16"), "p.txt"),
        (RULE.replace(" ", "\u00a0"), "P.DL"),
        (f"---\nname: Zones\nrules:\n  - rule: >\n      {FLAT}\n", "p.yaml"),
        (f"rules:\n  - '{FLAT}'\n", "p"),
        (json.dumps(DOCUMENT), "p.json"),
        (json.dumps([DOCUMENT]), "p.json"),
    ],
    ids=range(8),
)
def test_files_as_people_save_them(query, content, name):
    assert query(content, "warning", name) == [["r1-h1"]]


def test_query_prints_a_table_and_keeps_names_as_text(command, save):
    words = ("policy", "query", "t", "--cloud", save(CLOUD), "--policy")
    policy = save('@table t(formula) t("=1+1")', "p.dl")

    assert "formula" in command(*words, policy).out
    assert command(*words, policy, "-f", "csv").out == "formula\n'=1+1\n"
    assert (
        "did you mean"
        in command("policy", "query", "nova:hots", "--cloud", EXAMPLE).err
    )


def test_show_lp_gives_the_rows_with_bounds_from_the_data(command, save):
    result = command(
        "policy", "show-lp", "--cloud", save(CLOUD), "--policy", SPECIAL_ZONE
    )

    lines = result.out.splitlines()
    assert '\\ special-zone: warning("r1-h2") = b1' in lines
    assert "25 x[a,r1-h2] + 13 x[b,r1-h2] - b1 <= 37" in lines
    assert lines[-1].startswith("minimise b1 ")


def test_an_error_that_stands_blocks_only_what_worsens_it(simulate):
    policy = (
        "error(h) :- holistic:hosts(h), count { s : nova:servers(id=s, host_id=h) } > 1"
    )

    placed = simulate(policy, server("c", None), server("d", None))

    assert placed == {"c": "r1-h2", "d": None}


@pytest.mark.parametrize(("weight", "host"), [(1, "r1-h2"), (3, "r1-h1")])
def test_weights(simulate, weight, host):
    policy = f"""
        warning[2](s) :- nova:servers(id=s, host_id="r1-h1")
        warning[{weight}](s) :- nova:servers(id=s, host_id="r1-h2")
    """

    assert simulate(policy, server("c", None)) == {"c": host}


@pytest.mark.parametrize("scope", ["project", "user"])
@pytest.mark.parametrize("form", ["dl", "yaml"])
def test_a_policy_for_one_owner_binds_no_other(simulate, scope, form):
    rule = 'error(s) :- nova:servers(id=s, host_id="r1-h2")'
    text = (
        f'holistic:{scope}("x") {rule}'
        if form == "dl"
        else {scope: "x", "rules": [rule]}
    )
    new = (server(name, None, **{scope: name}) for name in "xy")

    assert simulate(text, *new, name=f"p.{form}") == {"x": "r1-h1", "y": "r1-h2"}


def test_a_batch_is_judged_as_a_whole(simulate):
    policy = """error(h) :- holistic:hosts(h),
        sum { m : holistic:allocations(s, h, "MEMORY_MB", m) } > 850"""

    placed = simulate(
        policy, *(server(f"n{n}", None, 300, group="g") for n in range(3))
    )

    assert list(placed.values()) == ["r1-h2", "r1-h2", None]
