"""Reads and checks a pattern file or a Heat template."""

import re
from collections.abc import Mapping
from pathlib import Path

from nova_holistic.files.documents import TypedDocument
from nova_holistic.files.source import Source
from nova_holistic.files.values import Invalid
from nova_holistic.patterns import checking, native
from nova_holistic.patterns import old_hot as hot
from nova_holistic.patterns.hot.inputs import MOST_MEGABYTES, StackInputs
from nova_holistic.patterns.pattern import Pattern

_MOST_ALIASED = 50_000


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
    document = TypedDocument(source, _MOST_ALIASED)
    root, name = document.root, _as_name(source.path.stem)
    try:
        if type(root) is dict and hot.VERSION_KEY in root:
            pattern = hot.read(document, name, parameters or {})
        elif parameters:
            raise Invalid("only a Heat template takes parameters")
        else:
            pattern = native.read(document, name)
        checking.check(pattern)
    except Invalid as error:
        raise document.fault(error.key_path, str(error)) from None
    return pattern


def _as_name(stem: str) -> str:
    """Turn a file's name into a name that Heat accepts for a stack."""
    return re.sub(r"^[^A-Za-z]+|[^A-Za-z0-9_-]", "", stem)[:40] or "pattern"
