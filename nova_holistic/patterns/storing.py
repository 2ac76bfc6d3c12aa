"""A rendered template with its files and environment, as one text for the store."""

import json
from typing import Any, NamedTuple

from nova_holistic.patterns.hot.inputs import Rendered
from nova_holistic.patterns.rendering import as_yaml


class StoredStack(NamedTuple):
    """The fields have their names in Heat's API."""

    template: str
    files: dict[str, str]
    environment: dict[str, Any]


def as_text(rendered: Rendered) -> str:
    """A template that needs nothing else is stored as YAML, and any other as JSON."""
    stack = StoredStack(
        as_yaml(rendered.template), rendered.files, rendered.environment
    )
    if not (stack.files or stack.environment):
        return stack.template
    return json.dumps(stack._asdict(), ensure_ascii=False)


def from_text(text: str) -> StoredStack:
    if text.startswith("{"):
        return StoredStack(**json.loads(text))
    return StoredStack(text, {}, {})
