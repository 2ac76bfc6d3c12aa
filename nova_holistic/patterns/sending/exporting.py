"""Writes a rendered template and its files, for ``openstack stack create``."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from nova_holistic.files.source import Source
from nova_holistic.model.errors import InputError
from nova_holistic.patterns.hot.environment import REGISTRY
from nova_holistic.patterns.hot.inputs import MOST_RENDERED_MEGABYTES
from nova_holistic.patterns.sending.options import ENVIRONMENT, TEMPLATE
from nova_holistic.patterns.sending.references import (
    Reference,
    ReferringFile,
)

_URL = f"file:///{TEMPLATE}"
_LONGEST_NAME = 100


def check_directory(directory: Path) -> None:
    """Make it if need be. Nothing of the user's is ever overwritten."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        if any(directory.iterdir()):
            raise InputError(f"{directory}: the directory is not empty")
    except OSError as error:
        raise InputError(f"{directory}: cannot use it: {error.strerror}") from None


def write(
    directory: Path,
    template: str,
    files: Mapping[str, str],
    environment: Mapping[str, Any],
) -> None:
    """All files go in the one directory, under new names.

    A file's key may be a URL or start with "..". And Heat's client would look for it
    beside the file that names it, while in the API it starts from the template.
    """
    check_directory(directory)
    names = {key: _file_name(nth, key) for nth, key in enumerate(files, 1)}

    def new_names(references: list[Reference]) -> dict[Reference, str]:
        return {each: names.get(each.name, each.name) for each in references}

    texts = {TEMPLATE: template} | {names[key]: text for key, text in files.items()}
    for name, text in texts.items():
        if files and (found := ReferringFile.if_template(_source(name, text))):
            texts[name] = found.renamed(new_names(found.of_template(_URL)))
    texts[ENVIRONMENT] = yaml.safe_dump(_without_base_urls(environment))
    if files:
        found = ReferringFile(_source(ENVIRONMENT, texts[ENVIRONMENT]))
        texts[ENVIRONMENT] = found.renamed(new_names(found.of_environment(_URL)))
    try:
        # Its parameters may be secret.
        (directory / ENVIRONMENT).touch(mode=0o600)
        for name, text in texts.items():
            (directory / name).write_bytes(text.encode())
    except OSError as error:
        raise InputError(f"{directory}: cannot write: {error.strerror}") from None


def _source(name: str, text: str) -> Source:
    return Source(Path(name), MOST_RENDERED_MEGABYTES, text.encode())


def _file_name(nth: int, key: str) -> str:
    """It keeps the suffix, by which Heat knows a nested template."""
    last = re.sub(r"[^A-Za-z0-9._-]", "_", key.rpartition("/")[2])
    return f"{nth}-{last[-_LONGEST_NAME:]}"


def _without_base_urls(environment: Mapping[str, Any]) -> dict[str, Any]:
    """Heat's client would look for the registry's files there."""

    def kept(mapping: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in mapping.items() if key != "base_url"}

    registry = json.loads(json.dumps(environment.get(REGISTRY, {})), object_hook=kept)
    return {**environment, REGISTRY: registry}
