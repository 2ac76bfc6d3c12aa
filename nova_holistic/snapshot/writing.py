"""Writing a cloud file."""

import dataclasses
import enum
import json
from typing import Any

import yaml

from nova_holistic.snapshot.cloud import Cloud

_Dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)


def as_json(cloud: Cloud) -> str:
    return json.dumps(_document(cloud)) + "\n"


def as_yaml(cloud: Cloud) -> str:
    text: str = yaml.dump(
        _document(cloud), Dumper=_Dumper, sort_keys=False, default_flow_style=None
    )
    return text


def _document(cloud: Cloud) -> dict[str, Any]:
    document: dict[str, Any] = {"version": cloud.version, **_plain(cloud)}
    document.setdefault("hosts", [])
    return document


def _plain(value: Any) -> Any:
    """Fresh containers, so that none becomes an alias, and without the defaults."""
    if dataclasses.is_dataclass(value):
        given = ((f, getattr(value, f.name)) for f in dataclasses.fields(value))
        return {
            f.name: _plain(each)
            for f, each in given
            if f.default is f.default_factory is dataclasses.MISSING
            or (each != f.default and each not in (None, "", [], {}, ()))
        }
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value
