"""Reads and checks a pattern file or a Heat template."""

import contextlib
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from nova_holistic.files.documents import Document, KeyPath
from nova_holistic.files.source import Source
from nova_holistic.files.values import Invalid
from nova_holistic.model.errors import InputError
from nova_holistic.patterns import checking, native
from nova_holistic.patterns.hot import dialects, reader
from nova_holistic.patterns.hot.document import HeatDocument
from nova_holistic.patterns.hot.environment import merged
from nova_holistic.patterns.hot.files import Files
from nova_holistic.patterns.hot.inputs import MOST_ALIASED, MOST_MEGABYTES, StackInputs
from nova_holistic.patterns.pattern import Pattern


def source_of(path: Path, text: str | None = None) -> Source:
    return Source(path, MOST_MEGABYTES, None if text is None else text.encode())


def read(
    source: Source,
    parameters: Mapping[str, str] | None = None,
    inputs: StackInputs | None = None,
    *,
    needs_values: bool = True,
) -> Pattern:
    """Read a pattern, and check everything that does not depend on the cloud.

    Without ``needs_values``, a server that depends on a parameter with no value is
    not held. Otherwise that is an error, as it is in Heat.
    """
    name, inputs = _as_name(source.path.stem), inputs or StackInputs()
    if files := _as_template(source, inputs):
        with _with_lines(files.fault):
            pattern = reader.read(files, name, parameters or {}, inputs, needs_values)
    else:
        document = Document(source, MOST_ALIASED)
        with _with_lines(document.fault):
            if parameters:
                raise Invalid("only a Heat template takes parameters")
            if inputs.environment or inputs.environment_files:
                raise Invalid("only a Heat template takes an environment")
            pattern = native.read(document, name)
    with _with_lines(pattern.fault):
        checking.check(pattern)
    return pattern


def environment(source: Source, inputs: StackInputs) -> dict[str, Any]:
    """Return a template's environments, merged into one. A pattern file has none."""
    if not (files := _as_template(source, inputs)):
        return {}
    with _with_lines(files.fault):
        return merged(files, inputs)


def _as_template(source: Source, inputs: StackInputs) -> Files | None:
    # The zeros are those of UTF-16.
    data = source.data.replace(b"\0", b"")
    if not any(key.encode() in data for key in dialects.VERSION_KEYS):
        return None
    document = HeatDocument(source)
    if not dialects.is_template(document.root):
        return None
    return Files(source, document, inputs.files)


@contextlib.contextmanager
def _with_lines(fault: Callable[[KeyPath, str], InputError]) -> Iterator[None]:
    try:
        yield
    except Invalid as error:
        raise fault(error.key_path, str(error)) from None


def _as_name(stem: str) -> str:
    """Turn a file's name into a name that Heat accepts for a stack."""
    return re.sub(r"^[^A-Za-z]+|[^A-Za-z0-9_-]", "", stem)[:40] or "pattern"
