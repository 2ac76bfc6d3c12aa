"""Heat's functions that depend only on their arguments.

Heat's own classes need its whole engine, cannot carry an unknown value, and have no
limit on their work. The tests compare these with them. Where Heat refuses arguments,
these raise one of ``BAD_ARGUMENTS``, or leave the refusal to Heat.
"""

import hashlib
import itertools
import json
import math
from collections.abc import Callable, Sequence
from typing import Any
from urllib import parse

from nova_holistic.files.documents import KeyPath
from nova_holistic.patterns.hot.unknowns import Budget, Unknown

BAD_ARGUMENTS = (LookupError, TypeError, ValueError, AttributeError, OverflowError)


def select(value: Any, path: Sequence[Any], missing: Any) -> Any:
    """Follow the path of ``get_param`` or ``get_attr``. ``missing`` is "" or None."""
    for step in path:
        if isinstance(step, Unknown):
            return step
        if isinstance(value, Unknown):
            return value
        try:
            # Only get_param takes a position as text.
            is_position = (
                missing == "" and type(step) is str and type(value) is not dict
            )
            value = value[int(step) if is_position else step]
        except BAD_ARGUMENTS:
            return missing
    return value


class Call:
    """One call of a function, whose arguments have been evaluated."""

    def __init__(self, budget: Budget, key_path: KeyPath) -> None:
        self._budget, self._key_path = budget, key_path

    def result(self, name: str, arguments: Any) -> Any:
        if isinstance(arguments, Unknown):
            return arguments
        unknown = self._budget.scan(arguments, self._key_path)
        if name in _REARRANGING:
            return _REARRANGING[name](self, arguments)
        return unknown or _COMPUTING[name](self, arguments)

    def replaced(self, value: Any, old: str, new: Any, in_keys: bool) -> Any:
        """Replace a placeholder in all of a value's texts."""
        self._budget.spend(1, self._key_path)
        if type(value) is list:
            return [self.replaced(each, old, new, in_keys) for each in value]
        if type(value) is dict:
            keys = self.replaced([*value], old, new, True) if in_keys else [*value]
            for key in keys:
                if isinstance(key, Unknown):
                    return key
            items = self.replaced([*value.values()], old, new, in_keys)
            return dict(zip(keys, items, strict=True))
        if type(value) is not str:
            return value
        self._budget.spend_on_text(len(value), self._key_path)
        if old not in value:
            return value
        if isinstance(new, Unknown):
            return new if value == old else Unknown(new.reason)
        self._budget.spend_on_text(value.count(old) * len(new), self._key_path)
        return value.replace(old, new)

    def _joined(self, separator: str, texts: Sequence[str]) -> str:
        size = sum(map(len, texts)) + len(separator) * len(texts)
        self._budget.spend_on_text(size, self._key_path)
        return separator.join(texts)

    def _list_join(self, arguments: Any) -> str:
        separator, *lists = arguments
        items = [item for each in lists for item in _list(each or [])]
        return self._joined(separator, list(map(_text, items)))

    def _str_replace(self, arguments: Any) -> str:
        template, values = arguments["template"], arguments["params"]
        # Longer names come first, and a value that has been put in is left alone.
        pieces: list[tuple[str, bool]] = [(template, False)]
        for name in sorted(values, key=lambda name: (-len(name), name)):
            self._budget.spend_on_text(len(template), self._key_path)
            value, before, pieces = _text(values[name]), pieces, []
            for text, is_value in before:
                first, *rest = [text] if is_value else text.split(name)
                self._budget.spend(1 + len(rest), self._key_path)
                pieces.append((first, is_value))
                for each in rest:
                    pieces += (value, True), (each, False)
        return self._joined("", [text for text, _ in pieces])

    def _str_split(self, arguments: Any) -> Any:
        separator, text, *index = arguments
        if text is None:
            return None
        self._budget.spend(text.count(separator or " "), self._key_path)
        parts = text.split(separator)
        return parts[int(index[0])] if index else parts

    def _repeat(self, arguments: Any) -> Any:
        if isinstance(for_each := arguments["for_each"], Unknown):
            return for_each
        if unknown := _first_unknown([*for_each.values()]):
            return unknown
        lists = [_list(list(x) if type(x) is dict else x) for x in for_each.values()]
        is_product = arguments.get("permutations", True)
        if is_product:
            self._budget.spend(math.prod(map(len, lists)), self._key_path)
        results = []
        for values in (itertools.product if is_product else zip)(*lists):
            result = arguments["template"]
            for name, value in zip(for_each, values, strict=True):
                result = self.replaced(result, name, value, in_keys=True)
            results.append(result)
        return results

    def _without(self, items: list[Any], unwanted: list[Any]) -> list[Any]:
        self._budget.spend_on_text(len(items) * len(unwanted), self._key_path)
        return [each for each in items if each not in unwanted]

    def _filter(self, arguments: Any) -> Any:
        unwanted, items = arguments
        return items and self._without(_list(items), _list(unwanted or []))

    def _list_concat_unique(self, arguments: Any) -> list[Any]:
        unique: list[Any] = []
        for each in _list_concat(arguments):
            unique += self._without([each], unique)
        return unique


def _first_unknown(values: Sequence[Any]) -> Unknown | None:
    return next((each for each in values if isinstance(each, Unknown)), None)


def _list(value: Any) -> list[Any]:
    if value is not None and type(value) is not list:
        raise TypeError("expected a list")
    return value or []


def _text(value: Any) -> str:
    if type(value) in (dict, list):
        return json.dumps(value, sort_keys=True)
    return "" if value is None else str(value)


def _list_concat(lists: Any) -> Any:
    return _first_unknown(lists) or [x for each in _list(lists) for x in _list(each)]


def _map_merge(maps: Any) -> Any:
    given = [each for each in _list(maps) if each is not None]
    return _first_unknown(given) or {k: v for each in given for k, v in each.items()}


def _map_replace(arguments: Any) -> dict[str, Any]:
    mapping, changes = (each or {} for each in arguments)
    keys, values = changes.get("keys") or {}, changes.get("values") or {}
    return {
        key if keys.get(key) is None else keys[key]: (
            value if type(value) in (dict, list) else values.get(value, value)
        )
        for key, value in mapping.items()
    }


def _select(arguments: Any) -> Any:
    index, items = arguments
    if items and type(items) is str:
        items = json.loads(items)
    return select(items, [index], "")


def _digest(arguments: Any) -> str:
    algorithm, text = arguments
    return str(hashlib.new(algorithm, text.encode("latin-1")).hexdigest())


def _make_url(parts: Any) -> str:
    user, password = (
        parse.quote(parts.get(key, ""), safe="") for key in ("username", "password")
    )
    login = f"{user}:{password}@" if password else user and f"{user}@"
    host = parse.quote(parts.get("host", "").removeprefix("[").removesuffix("]"), ":")
    host = f"[{host}]" if ":" in host else host
    port = f":{parts['port']}" if parts.get("port") else ""
    path, fragment = (parse.quote(parts.get(key, "")) for key in ("path", "fragment"))
    query = parse.urlencode(parts.get("query", {}), safe="/")
    scheme = parts.get("scheme", "")
    return str(parse.urlunsplit((scheme, login + host + port, path, query, fragment)))


_Function = Callable[[Call, Any], Any]

#: These only move their arguments' items, so an item may be unknown.
_REARRANGING: dict[str, _Function] = {
    "list_concat": lambda _, lists: _list_concat(lists),
    "map_merge": lambda _, maps: _map_merge(maps),
    "repeat": Call._repeat,
    "Fn::Select": lambda _, arguments: _select(arguments),
}
_COMPUTING: dict[str, _Function] = {
    "contains": lambda _, pair: pair[0] in pair[1],
    "digest": lambda _, arguments: _digest(arguments),
    "equals": lambda _, pair: pair[0] == pair[1],
    "filter": Call._filter,
    "list_concat_unique": Call._list_concat_unique,
    "list_join": Call._list_join,
    "make_url": lambda _, parts: _make_url(parts),
    "map_replace": lambda _, arguments: _map_replace(arguments),
    "str_replace": Call._str_replace,
    "str_replace_strict": Call._str_replace,
    "str_replace_vstrict": Call._str_replace,
    "str_split": Call._str_split,
    "Fn::Base64": lambda _, text: text,
    "Fn::Join": Call._list_join,
    "Fn::Replace": lambda call, pair: call._str_replace(
        {"params": pair[0], "template": pair[1]}
    ),
    "Fn::Split": Call._str_split,
}
NAMES = frozenset((*_REARRANGING, *_COMPUTING))
