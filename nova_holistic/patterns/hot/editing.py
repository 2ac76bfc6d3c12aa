"""Changes one value in a resource's definition, and keeps the functions around it."""

from collections.abc import Callable, Sequence
from typing import Any

from nova_holistic.files.documents import KeyPath
from nova_holistic.patterns.hot.stacks import Stack
from nova_holistic.patterns.hot.unknowns import NotKnown, Unknown

Change = Callable[[Any], Any]

_WITH_PATH = ("get_param", "get_attr")


def cannot_edit(key_path: KeyPath) -> NotKnown:
    return NotKnown("a hint cannot be added to what computes it", key_path)


def put(
    stack: Stack, expression: Any, keys: Sequence[str], change: Change, at: KeyPath
) -> Any:
    """Return the expression with the value at ``keys`` changed. It changes no argument.

    Raises NotKnown if a function on the way cannot be taken apart.
    """
    if not keys:
        return change(expression)
    key, *rest = keys
    name, arguments = stack.dialect.call(expression)
    if not name:
        if type(mapping := expression or {}) is not dict:
            raise cannot_edit(at)
        stack.budget.spend_on_text(len(mapping), at)
        return {**mapping, key: put(stack, mapping.get(key), rest, change, at)}
    if isinstance(branch := stack.branch(expression, at), Unknown):
        raise cannot_edit(at)
    if name == "map_merge" and type(arguments) is list:
        branch = _last_with(stack, arguments, key, at)
    if branch is not None:
        arguments = [*arguments, None][: max(branch + 1, len(arguments))]
        arguments[branch] = put(stack, arguments[branch], keys, change, at)
        return {name: arguments}

    value = stack.evaluate(expression, at) or {}
    if type(value) is not dict:
        raise cannot_edit(at)
    path = arguments if type(arguments) is list else [arguments]
    parts = {each: {name: [*path, each]} for each in value if name in _WITH_PATH}
    if "map_merge" in stack.dialect.functions and (key in parts or key not in value):
        changed = put(stack, parts.get(key), rest, change, at)
        return {"map_merge": [expression, {key: changed}]}
    if len(parts) < len(value):
        raise cannot_edit(at)
    # An old version cannot merge, so each key is taken from the parameter by itself.
    return {**parts, key: put(stack, parts.get(key), rest, change, at)}


def _last_with(stack: Stack, maps: list[Any], key: str, at: KeyPath) -> int:
    """Return the position of the mapping that gives the key, or else a new position."""
    for nth in reversed(range(len(maps))):
        if isinstance(value := stack.evaluate(maps[nth], at), Unknown):
            raise cannot_edit(at)
        if type(value) is dict and key in value:
            return nth
    return len(maps)
