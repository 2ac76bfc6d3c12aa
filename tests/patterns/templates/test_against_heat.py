"""Heat's own engine creates what the reader says, from the templates that it writes."""

import json
import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

from benchmarks.templates import comparing
from nova_holistic.patterns import reading, rendering
from nova_holistic.patterns.hot.inputs import StackInputs
from tests.patterns.helpers import EXAMPLE
from tests.patterns.templates import helpers
from tests.patterns.templates.helpers import CASES, group, read, request, server, typed

pytestmark = pytest.mark.slow

FUNCTIONS = helpers.load("functions.yaml")


def _call(name, *arguments):
    from benchmarks.templates import real_heat

    try:
        return getattr(real_heat, name)(*arguments)
    except Exception as error:
        # Unpickling one of Heat's exceptions would import Heat beside Nova.
        raise AssertionError(repr(error)) from None


@pytest.fixture(scope="module")
def heat():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(_call, "start").result()
        yield lambda *arguments: pool.submit(_call, *arguments).result()


@pytest.mark.parametrize("name", CASES)
def test_each_server_takes_its_own_hold_and_nothing_else_changes(heat, name):
    asked = helpers.request_of(CASES[name])
    pattern = read(asked)
    rewritten = comparing.rewritten(pattern, asked)

    heat("validate", rewritten)

    before, after = heat("create", asked), heat("create", rewritten)
    assert not list(comparing.differences(pattern, before, after))


@pytest.mark.parametrize(
    ("version", "expression"),
    [(v, each) for v in ("2021-04-16", "2013-05-23") for each in FUNCTIONS[v]],
    ids=str,
)
def test_a_function_gives_what_heats_does(heat, version, expression):
    # A server shows the value as JSON, in a template whose version can write that.
    shown = {"str_replace": {"template": "X", "params": {"X": {"get_param": "value"}}}}
    showing = helpers.template(
        parameters={"value": {"type": "json"}}, resources={"server": server(shown)}
    )
    asked = request(
        version=version,
        parameters=FUNCTIONS["parameters"],
        resources={
            **FUNCTIONS["resources"],
            "show": typed("show.yaml", value={"is": expression}),
        },
        files={**FUNCTIONS["files"], "show.yaml": showing},
    )

    expected = heat("create", asked)["show/server"]["properties"]["flavor"]

    assert read(asked).roles["show.server"].flavor.name == expected


def test_environments_are_merged_as_heat_merges_them(heat):
    types = {"a": "json", "b": "json", "c": "comma_delimited_list", "d": "string"}
    strategies = {"default": "merge", "b": "deep_merge", "e": "overwrite"}
    first = {"a": {"k": [1]}, "b": {"k": [1], "m": {"x": "y"}}, "c": ["p"], "d": "s"}
    second = {"a": {"k": [2]}, "b": {"k": [2], "m": {"x": "z"}}, "c": ["q"], "d": "t"}
    layers = {
        f"{n}.env": {
            "parameters": {**values, "e": n},
            "parameter_merge_strategies": strategies,
            "resource_registry": {f"My::{n}": "OS::Heat::None", "My::All": f"My::{n}"},
        }
        for n, values in enumerate((first, second))
    }
    declared = {name: {"type": kind} for name, kind in {**types, "e": "number"}.items()}
    asked = request(parameters=declared, files=layers)
    source = reading.source_of(Path("top.json"), json.dumps(asked["template"]))

    inputs = StackInputs(files=asked["files"], environment_files=list(layers))

    assert reading.environment(source, inputs) == heat("merge", asked, list(layers))


@pytest.mark.parametrize("hints", [{"holistic:near": "rack"}, {}])
def test_members_get_their_own_pools_and_the_group_can_grow(heat, hints):
    """Without a hint, the plan chooses pools if ``cross_az_attach`` is false."""
    member = helpers.template(
        "2013-05-23",
        resources={
            "server": server(),
            "data": typed("OS::Cinder::Volume", size=1, scheduler_hints=hints),
            "link": typed(
                "OS::Cinder::VolumeAttachment",
                instance_uuid={"get_resource": "server"},
                volume_id={"get_resource": "data"},
            ),
        },
    )
    asked = request(
        parameters={"size": {"type": "number", "default": 2}},
        resources={"db": group({"get_param": "size"}, typed("member.yaml"))},
        files={"member.yaml": member},
    )
    pools = {
        ("db.server", nth, "[db.data]"): rendering.PoolToken(f"p{nth}", f"z{nth}")
        for nth in range(2)
    }
    rendered = rendering.render_stack(
        read(asked), rendering.Tokens({"db.server": "T"}, pools)
    )

    grown = {"template": rendered.template, "files": rendered.files}
    heat("validate", grown)
    created = heat("create", {**grown, "parameters": {"size": 4}})

    for nth, token in enumerate(["T.0", "T.1", "T.0+", "T.1+"]):
        assert comparing.hints(created[f"db/{nth}/server"]) == {"holistic:hold": token}
        volume = created[f"db/{nth}/data"]
        assert comparing.hints(volume).get("holistic:pool") == (
            f"p{nth % 2}" if hints else None
        )
        assert volume["properties"]["availability_zone"] == f"z{nth % 2}"


@pytest.mark.long
def test_the_benchmark_reads_the_examples():
    command = [sys.executable, "-m", "benchmarks.templates", "examples/nested"]

    ran = subprocess.run(
        command, cwd=EXAMPLE.parents[1], capture_output=True, text=True
    )

    assert ran.returncode == 0 and "2 read, 2 compared, 2 agree" in ran.stdout, ran
