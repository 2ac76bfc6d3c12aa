"""The template, the scripts in it, and the graph."""

import copy
import os
import subprocess

import networkx as nx
import pytest
import yaml

from nova_holistic.patterns import reading, rendering, scripts, tokens
from nova_holistic.patterns.pattern import Component
from tests.patterns.helpers import EXAMPLE, TEMPLATE, role


def references(value):
    if isinstance(value, dict):
        yield from value.get("depends_on", ())
        yield from value.get("get_attr", ())[:1]
        yield from [value["get_resource"]] if "get_resource" in value else ()
        value = list(value.values())
    for each in value if isinstance(value, list) else ():
        yield from references(each)


def test_servers_wait_for_nothing_and_components_only_for_their_inputs(command):
    result = command("pattern", "render", EXAMPLE)
    resources = yaml.safe_load(result.out)["resources"]
    waits = nx.DiGraph({name: list(references(r)) for name, r in resources.items()})

    assert nx.is_directed_acyclic_graph(waits) and set(waits) == set(resources)
    assert set(waits["server.db.0"]) == {"group.db"} and not waits["server.web.0"]
    assert set(waits["component.app.0"]) == {
        "config.app",
        "server.web.0",
        "output.database.url",
    }
    assert set(waits["output.database.url"]) == {
        f"component.database.{n}" for n in range(3)
    }
    assert "attachment.db.1.data" in waits["component.database.1"]
    assert resources["component.grant.2"]["properties"]["input_values"] == {
        "client": {"get_attr": ["component.app.0", "client"]}
    }
    assert "holistic:hold" not in result.out and "does not keep the links" in result.err


def test_a_template_comes_back_with_hints_and_no_other_change():
    pattern = reading.read(reading.source_of(TEMPLATE), {"size": "3"})
    steering = rendering.PoolToken("p", "az1")
    given = rendering.Tokens(
        {"master": "m", "workers": "w"}, {("master", 0, "[journal]"): steering}
    )
    expected = yaml.safe_load(TEMPLATE.read_text())
    expected["heat_template_version"] = "2021-04-16"
    expected["parameters"]["size"]["default"] = "3"
    assert rendering.render(pattern, rendering.Tokens()) == copy.deepcopy(expected)

    master, workers, journal = (
        expected["resources"][name]["properties"]
        for name in ("master", "workers", "journal")
    )
    master["scheduler_hints"]["holistic:hold"] = "m.0"
    workers["resource_def"]["properties"]["scheduler_hints"]["holistic:hold"] = (
        "w.%index%"
    )
    journal["scheduler_hints"]["holistic:pool"] = "p"
    journal["availability_zone"] = "az1"
    assert rendering.render(pattern, given) == expected
    assert [each.size for each in pattern.roles.values()] == [1, 3]


def test_a_template_grows_in_step_with_the_servers(command, save):
    def size(count, word="x"):
        inputs = {"peers": "announce.ip", "word": {"value": word}}
        components = {
            "announce": {"server": "a", "run": "true", "outputs": "ip"},
            "join": {
                "server": "a",
                "run": "true",
                "inputs": inputs,
                "after": "announce",
            },
        }
        file = save({"servers": {"a": role(count)}, "components": components})
        return len(command("pattern", "render", file, "-f", "json").out)

    assert 0 < size(200) < 2.1 * size(100)
    assert not size(200, "x" * 60_000)


@pytest.fixture
def run(tmp_path):
    def run(script, **inputs):
        component = Component(name="c", server="s", run=script, outputs=["out"])
        (file := tmp_path / "config").write_text(scripts.guarded(component))
        env = {"PATH": os.defpath, "heat_outputs_path": f"{tmp_path}/o", **inputs}
        return subprocess.run(["sh", file], env=env, cwd=tmp_path, capture_output=True)

    return run


def test_a_value_reaches_a_script_as_data(run, tmp_path):
    hostile = "'\"; touch harm; $(touch harm) `touch harm`"

    ran = run('echo "$given" > "$heat_outputs_path.out"', given=hostile)

    assert ran.returncode == 0 and (tmp_path / "o.out").read_text() == hostile
    assert not (tmp_path / "harm").exists()


@pytest.mark.parametrize(
    ("script", "status"),
    [
        ("exit 0", 1),
        ('false\necho > "$heat_outputs_path.out"', 1),
        ('#!/bin/sh\nfalse\necho > "$heat_outputs_path.out"', 0),
        ('cat > "$heat_outputs_path.out" <<EOF\nx\nEOF\nexit 3', 3),
    ],
)
def test_a_missing_output_or_a_failure_fails_the_component(run, script, status):
    assert run(script).returncode == status


def test_the_critical_path_is_the_longest_in_time(command, save):
    def step(seconds, **fields):
        return {"server": "s", "run": "true", "seconds": seconds, **fields}

    file = save(
        {
            "servers": {"s": role()},
            "components": {
                "a": step(1, outputs="x"),
                "b": step(1, inputs={"y": "a.x"}),
                "slow": step(5),
                "last": step(2, after=["b", "slow"]),
            },
        }
    )

    found = command("pattern", "graph", file, "-f", "json").json
    assert (found["critical_path"], found["seconds"]) == (["slow", "last"], 7)
    assert {"from": "a", "to": "b", "values": {"y": "x"}} in found["dependencies"]
    assert "(*): slow -> last, 7 s" in command("pattern", "graph", file).out
    assert (
        '"a" -> "b" [label="x as y"];'
        in command("pattern", "graph", file, "-f", "dot").out
    )


def test_a_pools_token_is_for_one_pool_of_one_project():
    token = tokens.for_pool("secret", "mine", "a@b#c")

    assert tokens.is_for_pool(token, "secret", "mine", "a@b#c")
    assert token != tokens.for_pool("secret", "mine", "a@b#c")
    for wrong in (
        (token, "secret", "theirs", "a@b#c"),
        (token, "secret", "mine", "a@b#d"),
        (token, "other", "mine", "a@b#c"),
        ("é", "secret", "mine", "a@b#c"),
    ):
        assert not tokens.is_for_pool(*wrong)
