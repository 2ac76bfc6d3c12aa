"""Reads YAML and JSON with the types that Heat gives them."""

import contextlib
import json
from functools import cached_property
from typing import Any

import yaml

from nova_holistic.files.documents import Document, KeyPath
from nova_holistic.files.source import Source
from nova_holistic.files.values import Invalid
from nova_holistic.model.errors import InputError
from nova_holistic.patterns.hot import dialects
from nova_holistic.patterns.hot.inputs import (
    MOST_ALIASED,
    MOST_DEPTH,
    MOST_RENDERED_MEGABYTES,
)

_LONGEST_NUMBER = 200


class _Loader(yaml.CSafeLoader):
    """As in Heat, a date stays text."""

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        if node.tag.endswith(":timestamp"):
            return self.construct_scalar(node)
        # JSON has no sets.
        if node.tag.endswith(":set"):
            self.construct_undefined(node)
        # YAML has numbers in base 60, and a very long one takes minutes to convert.
        if node.tag.endswith((":int", ":float")) and len(node.value) > _LONGEST_NUMBER:
            self.construct_undefined(node)
        return super().construct_object(node, deep)


class HeatDocument(Document):
    """``root`` has numbers and booleans. Of a repeated key, the last one counts."""

    most_depth = MOST_DEPTH
    allows_repeated_keys = True

    def __init__(self, source: Source) -> None:
        # This first reading enforces the limits, which PyYAML's own does not have.
        super().__init__(source, MOST_ALIASED)
        try:
            if self.is_json:
                root = json.loads(source.data)
            else:
                root = self._node and _Loader("").construct_document(self._node)
            check_limits(root)
            # Heat keeps a template as JSON, so its keys become text.
            self.root = json.loads(json.dumps(root, allow_nan=False))
        except Invalid as error:
            raise source.fault(error.cause) from None
        except (yaml.YAMLError, LookupError, ValueError, TypeError) as error:
            mark = getattr(error, "problem_mark", None)
            cause = "it has a tag or a value that Heat does not take"
            raise source.fault(cause, mark and mark.line + 1) from None

    @cached_property
    def _node(self) -> Any:
        nodes = yaml.compose_all(self._yaml_data(), _Loader)
        return next((node for node in nodes if node.value != ""), None)

    def line(self, key_path: KeyPath) -> int | None:
        node = None
        with contextlib.suppress(yaml.YAMLError):
            node = self._node
        if node is None:
            self._node = None
            return None
        line: int = node.start_mark.line
        for step in key_path:
            if isinstance(node, yaml.MappingNode):
                found = [pair for pair in node.value if pair[0].value == step]
            elif isinstance(node, yaml.SequenceNode) and isinstance(step, int):
                found = [(item, item) for item in node.value[step : step + 1]]
            else:
                break
            if not found:
                break
            start, node = found[-1]
            line = start.start_mark.line
        return line + 1


def check_limits(value: Any) -> None:
    """Check the depth and the size that it has once its aliases are written out."""
    level, characters = [value], 0
    for _ in range(MOST_DEPTH + 1):
        characters += sum(len(each) for each in level if type(each) is str)
        if characters > (most := MOST_RENDERED_MEGABYTES) * 2**20:
            raise Invalid(f"with its aliases, it is over the limit of {most} MiB")
        # YAML's !!pairs gives tuples.
        containers = [each for each in level if type(each) in (dict, list, tuple)]
        if not containers:
            return
        level = [
            x
            for each in containers
            for x in ((*each, *each.values()) if type(each) is dict else each)
        ]
    raise Invalid(f"it is nested more than {MOST_DEPTH} deep")


def if_template(source: Source) -> HeatDocument | None:
    """None for any other file. A broken template is reported where it is used."""
    try:
        if not any(key in source.text for key in dialects.VERSION_KEYS):
            return None
        document = HeatDocument(source)
    except InputError:
        return None
    return document if dialects.is_template(document.root) else None
