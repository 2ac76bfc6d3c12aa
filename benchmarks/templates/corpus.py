"""Finds a folder's templates, and makes of each a request that Heat can validate."""

import argparse
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from unittest import mock
from urllib import parse, request

from heatclient.common import template_utils

from nova_holistic.patterns import reading
from nova_holistic.patterns.hot import dialects, parameters
from nova_holistic.patterns.hot.inputs import StackInputs
from nova_holistic.patterns.pattern import Pattern
from nova_holistic.patterns.sending import gathering

_VERSION = re.compile(rf"^\W*({'|'.join(dialects.VERSION_KEYS)})", re.MULTILINE)
_ENDINGS = (".yaml", ".yml", ".template", ".json", ".hot")
_UNKNOWN_TYPE = re.compile(r"Resource Type \((.*?)\) could not be found")
_open = request.urlopen


def templates(folder: Path) -> list[Path]:
    return [path for path, text in _texts(folder) if _VERSION.search(text)]


def environment_for(error: Exception, template: Path, folder: Path) -> Path | None:
    """Return the nearest environment file that maps the type which Heat misses."""
    if not (missing := _UNKNOWN_TYPE.search(str(error))):
        return None
    entry = re.compile(rf"^\s+\W?{re.escape(missing[1])}\W?:", re.MULTILINE)
    return max(
        (
            p
            for p, text in _texts(folder)
            if "resource_registry" in text and entry.search(text)
        ),
        key=lambda path: len(set(path.parents) & set(template.parents)),
        default=None,
    )


def gathered(
    template: Path, environments: list[Path], values: Mapping[str, str]
) -> dict[str, Any]:
    """Gather it as Heat's client does, and make up the values that are missing."""
    with _without_network():
        files, root = template_utils.get_template_contents(str(template))
        more, merged = template_utils.process_multiple_environments_and_files(
            list(map(str, environments))
        )
    declared = root.get("parameters") or root.get("Parameters") or {}
    # An environment file is often for one template, but its registry suits others.
    stated = {**(merged.get("parameters") or {}), **values}
    given = {name: value for name, value in stated.items() if name in declared}
    made_up = {
        name: _made_up(name, each, root)
        for name, each in declared.items()
        if each.get("default", each.get("Default")) is None and name not in given
    }
    merged["parameters"] = given | made_up
    texts = {k: v if type(v) is str else v.decode() for k, v in (files | more).items()}
    return {"template": root, "files": texts, "environment": merged}


def read(
    template: Path, environments: list[Path], values: Mapping[str, Any]
) -> tuple[Pattern, dict[str, Any]]:
    """Gather and read it as our client does. Also return the environment for Heat."""
    arguments = argparse.Namespace(
        environment=list(map(str, environments)), parameter=[], parameter_file=[]
    )
    with _without_network():
        found = gathering.gather(str(template), arguments)
    source = reading.source_of(template, found.text)
    merged = {**reading.environment(source, found.inputs), "parameters": values}
    inputs = StackInputs(files=found.inputs.files, environment=merged)
    return reading.read(source, {}, inputs), merged


def _texts(folder: Path) -> Iterator[tuple[Path, str]]:
    for path in sorted(folder.rglob("*")):
        if path.suffix in _ENDINGS and path.is_file() and not path.is_symlink():
            yield path, path.read_text(errors="replace")


def _without_network() -> Any:
    return mock.patch.object(request, "urlopen", _open_only_files)


def _open_only_files(url: str, **options: Any) -> Any:
    if parse.urlsplit(url).scheme != "file":
        raise OSError(f"{url} is not a local file")
    return _open(url, **options)


def _made_up(name: str, declared: Mapping[str, Any], root: Any) -> Any:
    for constraint in (declared, *(declared.get("constraints") or ())):
        if allowed := constraint.get("allowed_values") or constraint.get(
            "AllowedValues"
        ):
            return allowed[0]
        if least := constraint.get("range", {}).get("min") or constraint.get(
            "MinValue"
        ):
            return least
    kind = parameters.type_of(declared)
    if kind == parameters.JSON:
        return _with_paths([path for first, *path in _paths(root) if first == name], {})
    return {parameters.NUMBER: 2, parameters.BOOLEAN: False}.get(kind, f"my-{name}")


def _paths(value: Any) -> Iterator[list[Any]]:
    if type(value) is dict and type(value.get("get_param")) is list:
        yield value["get_param"]
    if type(value) in (dict, list):
        for each in value.values() if type(value) is dict else value:
            yield from _paths(each)


def _with_paths(paths: list[list[Any]], leaf: Any) -> Any:
    """Build a value that has all these paths. "2" does as a name and as a number."""
    steps = [path[0] for path in paths if path and type(path[0]) in (str, int)]

    def below(step: Any) -> Any:
        return _with_paths([path[1:] for path in paths if path[:1] == [step]], "2")

    if steps and all(type(step) is int for step in steps):
        return list(map(below, range(max(steps) + 1)))
    return {str(step): below(step) for step in steps} or leaf
