"""Writing a cloud file."""

import dataclasses
import enum
import json
from typing import Any

import yaml

from nova_holistic.snapshot import assumed_segments
from nova_holistic.snapshot.cloud import Cloud


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    """Uses libyaml if it is installed, and writes a policy's text line by line."""

    def represent_text(self, text: str) -> Any:
        style = "|" if "\n" in text else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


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
    if assumed_segments.in_aggregates(cloud):
        # Without the key, these would be taken for segments that nothing is known of.
        document.setdefault("networks", [])
    if cloud.scheduler and not cloud.levels:
        # A file that names no levels would get the default ones.
        document["scheduler"]["topology_levels"] = []
    return document


def _plain(value: Any) -> Any:
    """Copy into lists and dicts, without the optional keys that have their default.

    Every container is new, since YAML would write a shared one as an alias.
    """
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
