"""Patterns as dictionaries."""

import json
from pathlib import Path

from nova_holistic.patterns import checking, reading

EXAMPLE = Path(__file__).parents[2] / "examples/pattern.yaml"
TEMPLATE = EXAMPLE.with_name("template.yaml")
LEVELS = ("zone", "rack", "host")


def role(count=None, flavor="small", **fields):
    return {"flavor": flavor, "image": "blank", "count": count, **fields}


def link(one, other, mbps=100):
    return {"between": [one, other], "mbps": mbps}


def parse(document):
    pattern = reading.read(reading.source_of(Path("p.json"), json.dumps(document)))
    checking.resolve_levels(pattern, LEVELS)
    return pattern
