"""Requests as Heat's API takes them."""

import json
from pathlib import Path

import yaml

from nova_holistic.patterns import checking, reading
from nova_holistic.patterns.hot.inputs import StackInputs
from tests.patterns.helpers import LEVELS


def load(name):
    text = Path(__file__).with_name(name).read_text()
    return json.loads(json.dumps(yaml.load(text, yaml.CSafeLoader), default=str))


CASES = {k: v for k, v in load("cases.yaml").items() if not k.startswith("x-")}


def server(flavor="small", **properties):
    properties = {"flavor": flavor, "image": "debian", **properties}
    return {"type": "OS::Nova::Server", "properties": properties}


def typed(kind, **properties):
    return {"type": kind, "properties": properties}


def group(count, member):
    return typed("OS::Heat::ResourceGroup", count=count, resource_def=member)


def template(version="2021-04-16", **sections):
    return {"heat_template_version": version, **sections}


def request(files=(), environment=(), given=(), **sections):
    texts = {k: v if type(v) is str else dump(v) for k, v in dict(files).items()}
    return {
        "template": template(**sections),
        "files": texts,
        "environment": dict(environment),
        "parameters": dict(given),
    }


def request_of(case):
    expected = ("held", "not_held", "groups")
    return request(**{key: each for key, each in case.items() if key not in expected})


def dump(value):
    return yaml.dump(value, Dumper=yaml.CSafeDumper, sort_keys=False)


def read(asked, environment_files=(), **options):
    source = reading.source_of(Path("top.yaml"), dump(asked["template"]))
    inputs = StackInputs(
        files=asked["files"],
        environment=asked["environment"],
        environment_files=environment_files,
    )
    pattern = reading.read(source, asked["parameters"], inputs, **options)
    checking.resolve_levels(pattern, LEVELS)
    return pattern
