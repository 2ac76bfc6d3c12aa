"""What Heat gets for a pattern that one request held and another deploys."""

import json
from pathlib import Path

import pytest

from nova_holistic.api.patterns import stack_values
from nova_holistic.patterns import reading, rendering, storing
from nova_holistic.patterns.hot.inputs import StackInputs
from nova_holistic.wire import RequestError
from tests.patterns.helpers import NESTED, server, template

FILES = {
    "lib/node.yaml": (NESTED / "lib/node.yaml").read_text(),
    "setup.sh": "true",
    "production": (NESTED / "production.yaml").read_text(),
}


def deployed(*environments, **parameters):
    inputs = StackInputs(files=FILES, environment_files=["production"])
    source = reading.source_of(Path(NESTED / "cluster.yaml"))
    pattern = reading.read(source, {"password": "secret"}, inputs)
    text = storing.as_text(rendering.render_stack(pattern, rendering.Tokens()))
    assert "secret" not in text
    stored = storing.from_text(text)
    later = {f"e{n}": json.dumps(each) for n, each in enumerate(environments)}
    given = stack_values.given_later(
        stored, StackInputs(files=FILES | later, environment_files=list(later))
    )
    stack_values.require_unchanged(vars(pattern), stored, parameters, given)
    return stack_values.for_heat(stored, parameters, given)


def test_later_environments_are_merged_and_join_the_stored_one():
    first = {"parameters": {"password": "a"}, "parameter_defaults": {"other": 1}}
    first["parameter_merge_strategies"] = {"password": "merge"}

    sent = deployed(first, {"parameters": {"password": "b"}}, broker_count="2")

    assert sent["environment"] == {
        "resource_registry": {"Example::WebServer": "lib/node.yaml"},
        "parameters": {"broker_count": 2, "password": "ab"},
        "parameter_defaults": {"flavor": "medium", "other": 1},
    }
    assert sent["files"].keys() == {"lib/node.yaml", "setup.sh"}


@pytest.mark.parametrize(
    "environment",
    [
        {"parameters": {"broker_count": 3}},
        {"parameter_defaults": {"flavor": "large"}},
        {"parameter_defaults": {"image": "debian"}},
        {"resource_registry": {"OS::Nova::Server": "OS::Heat::None"}},
    ],
)
def test_what_placement_read_cannot_change(environment):
    with pytest.raises(RequestError, match="The room was held"):
        deployed(environment)


@pytest.mark.parametrize("section", ["parameters", "parameter_defaults"])
def test_a_hidden_value_is_not_stored_even_if_placement_reads_it(section):
    text = json.loads(template(a=server() | {"condition": "has_key"}))
    text["parameters"] = {"key": {"type": "string", "hidden": True, "default": ""}}
    text["conditions"] = {"has_key": {"not": {"equals": [{"get_param": "key"}, ""]}}}
    environment = {section: {"key": "secret"}}
    source = reading.source_of(Path("t"), json.dumps(text))

    pattern = reading.read(source, {}, StackInputs(environment=environment))

    kept = storing.as_text(rendering.render_stack(pattern, rendering.Tokens()))
    assert pattern.roles and "secret" not in kept
    assert "secret" not in str((pattern.parameters, pattern.parameter_defaults))
    stored = storing.from_text(kept)
    stack_values.require_unchanged(vars(pattern), stored, {}, environment)
    with pytest.raises(RequestError, match="Give 'key' again"):
        stack_values.require_unchanged(vars(pattern), stored, {}, {})


@pytest.mark.parametrize("section", ["parameters", "parameter_defaults"])
def test_a_value_that_was_not_stored_does_not_fall_back_to_its_default(section):
    text = json.loads(template(a=server()))
    text["parameters"] = {"allowed": {"type": "string", "default": "0.0.0.0/0"}}
    environment = {"parameter_defaults": {"of_another_template": 1}}
    environment.setdefault(section, {})["allowed"] = "10.0.0.0/8"
    source = reading.source_of(Path("t"), json.dumps(text))

    pattern = reading.read(source, {}, StackInputs(environment=environment))

    stored = storing.StoredStack("", {}, {})
    stack_values.require_unchanged(vars(pattern), stored, {"allowed": "::/0"}, {})
    with pytest.raises(RequestError, match="Give 'allowed' again"):
        stack_values.require_unchanged(vars(pattern), stored, {}, {})
