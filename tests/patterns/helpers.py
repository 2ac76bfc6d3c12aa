"""Patterns as dictionaries."""

import json
from pathlib import Path

from nova_holistic.patterns import checking, reading

EXAMPLE = Path(__file__).parents[2] / "examples/pattern.yaml"
TEMPLATE = EXAMPLE.with_name("template.yaml")
NESTED = EXAMPLE.with_name("nested")
#: A flavor that only Heat can work out.
UNKNOWN = {"yaql": {"expression": "$.data.toLower()", "data": "SMALL"}}
LEVELS = ("zone", "rack", "host")


def role(count=None, flavor="small", **fields):
    return {"flavor": flavor, "image": "blank", "count": count, **fields}


def link(one, other, mbps=100):
    return {"between": [one, other], "mbps": mbps}


def server(flavor="small", properties=(), **hints):
    """A resource of a template."""
    fields = {"flavor": flavor, "image": "blank", "scheduler_hints": hints}
    fields["networks"] = [{"allocate_network": "none"}]
    return {"type": "OS::Nova::Server", "properties": fields | dict(properties)}


def template(**resources):
    return json.dumps({"heat_template_version": "2021-04-16", "resources": resources})


def parse(document):
    pattern = reading.read(reading.source_of(Path("p.json"), json.dumps(document)))
    checking.resolve_levels(pattern, LEVELS)
    return pattern
