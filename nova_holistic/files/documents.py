"""Reads YAML and JSON into dictionaries, lists, strings and None.

Scalars stay strings, so ``010`` and ``no`` stay as the user typed them. The values are
built directly from the parser's events. PyYAML's own node tree would take far more
memory for a large cloud, and has no limits on depth or aliases. For the same reason no
line numbers are kept: after an error, the file is parsed again to find the line.
"""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import yaml

from nova_holistic.files.source import SAVE_AS_UTF8, Source, line_at
from nova_holistic.model.errors import InputError
from nova_holistic.model.text import quoted

MOST_DEPTH = 20
#: The most values that aliases may add to a file.
MOST_ALIASED = 5_000_000

#: The keys and positions that lead to a value.
KeyPath = Sequence[str | int]

_NULLS = frozenset(("", "~", "null", "Null", "NULL"))
_MERGE = "<<"
_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_NO_KEY = object()
_COMMON_MISTAKES = {
    r"[:-]\xa0|^ *\xa0": "a no-break space: type a plain one",
    r"^\s*(//|/\*)": "a comment that neither JSON nor YAML allows",
    r"^```": "Markdown's fence: remove it",
}
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")


class Document:
    """A parsed file. ``root`` holds its contents, and ``fault`` builds its errors."""

    most_depth = MOST_DEPTH
    allows_repeated_keys = False

    def __init__(self, source: Source, most_aliased: int = MOST_ALIASED) -> None:
        self._source = source
        self._most_aliased = most_aliased
        self.is_json = True
        try:
            self.root = self._as_json()
        except (ValueError, RecursionError):
            self.is_json = False
            # JSON is also YAML, and the YAML parser gives better error messages.
            self.root = self._as_yaml()

    def fault(self, key_path: KeyPath, cause: str) -> InputError:
        return self._source.fault(cause, self.line(key_path))

    def line(self, key_path: KeyPath) -> int | None:
        """Return the line of a value or, if it is not in the file, of its parent."""
        line, matched = None, -1
        try:
            for here, event in _key_paths(self._events()):
                if len(here) > matched and here == list(key_path[: len(here)]):
                    line, matched = event.start_mark.line + 1, len(here)
                if matched == len(key_path):
                    break
        except yaml.YAMLError:
            pass
        return line

    def _events(self) -> Iterator[Any]:
        return iter(_Loader(self._yaml_data()).get_event, None)

    def _yaml_data(self) -> bytes:
        data = self._source.data
        # libyaml rejects JSON's escapes for an emoji. Only the lines matter here.
        return _SURROGATE.sub(rb"\\uFF", data) if self.is_json else data

    def _as_json(self) -> Any:
        return json.loads(
            self._source.data,
            object_pairs_hook=None
            if self.allows_repeated_keys
            else _without_duplicates,
            parse_int=str,
            parse_float=lambda number: number.removesuffix(".0"),
            parse_constant=str,
        )

    def _as_yaml(self) -> Any:
        try:
            documents = [
                each for each in self._build(self._events()) if each is not None
            ]
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark or error.context_mark
            cause = ", ".join(filter(None, (error.context, error.problem)))
            cause += self._advice(error)
            raise self._source.fault(cause, mark.line + 1 if mark else None) from None
        except yaml.reader.ReaderError as error:
            line = line_at(self._source.data, error.position)
            raise self._source.fault(f"{error.reason}; {SAVE_AS_UTF8}", line) from None
        if len(documents) > 1:
            raise self._source.fault("it holds several YAML documents; keep one")
        return documents[0] if documents else None

    def _advice(self, error: yaml.MarkedYAMLError) -> str:
        """Name the likely mistake. The parser often stops a few lines after it."""
        lines = self._source.text.split("\n")
        marks = [mark for mark in (error.problem_mark, error.context_mark) if mark]
        for mark in marks:
            for nth in range(min(mark.line, len(lines) - 1), -1, -1)[:5]:
                for mistake, advice in _COMMON_MISTAKES.items():
                    if re.search(mistake, lines[nth]):
                        return f"; line {nth + 1} has {advice}"
        if marks and "\t" in "".join(lines[marks[0].line :][:1]):
            return "; indent with spaces, not tabs"
        return ""

    def _build(self, events: Iterator[Any]) -> list[Any]:
        """Build the documents in a flat loop: a large cloud has millions of events."""
        documents: list[Any] = []
        container: Any = documents
        key: Any = _NO_KEY
        outer: list[tuple[Any, Any, str | None, int]] = []
        anchors: dict[str, tuple[Any, int]] = {}
        values = aliased = 0
        value: Any
        for event in events:
            kind = type(event)
            if kind is yaml.ScalarEvent:
                value = event.value
                if value in _NULLS and event.implicit[0]:
                    value = None
                if event.anchor:
                    anchors[event.anchor] = value, 1
            elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                outer.append((container, key, event.anchor, values + aliased))
                container, key = {} if kind is yaml.MappingStartEvent else [], _NO_KEY
                if len(outer) > (most := self.most_depth):
                    raise _error(event, f"it is nested more than {most} deep")
                continue
            elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                value = container
                if kind is yaml.MappingEndEvent and _MERGE in value:
                    value = _merged(value, event)
                container, key, anchor, before = outer.pop()
                if anchor:
                    anchors[anchor] = value, values + aliased - before + 1
            elif kind is yaml.AliasEvent:
                if event.anchor not in anchors:
                    raise _error(event, f"no anchor {quoted(event.anchor)} ends before")
                value, size = anchors[event.anchor]
                if (aliased := aliased + size) > (most := self._most_aliased):
                    raise _error(event, f"aliases add over {most:,} values")
            else:
                continue

            values += 1
            if type(container) is list:
                container.append(value)
            elif key is not _NO_KEY:
                container[key], key = value, _NO_KEY
            elif not isinstance(value, (str, int, float)):
                raise _error(event, "a key must be text")
            elif value in container and not self.allows_repeated_keys:
                raise _error(event, f"duplicate key {quoted(value)}")
            else:
                key = value
        return documents


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) < len(pairs):
        raise ValueError
    return mapping


def _merged(mapping: dict[str, Any], event: Any) -> dict[str, Any]:
    bases = mapping.pop(_MERGE)
    for base in bases if isinstance(bases, list) else [bases]:
        if not isinstance(base, dict):
            raise _error(event, f"{_MERGE} takes a mapping, or a list of them")
        mapping = base | mapping
    return mapping


def _error(event: Any, cause: str) -> Exception:
    return yaml.MarkedYAMLError(problem=cause, problem_mark=event.start_mark)


def _key_paths(events: Iterator[Any]) -> Iterator[tuple[list[Any], Any]]:
    """Yield the event of each key and each list item, with the path to it."""
    key_path: list[Any] = []
    # For each open mapping, whether a key comes next; None for a list.
    wants_key: list[bool | None] = []
    for event in events:
        if isinstance(event, yaml.CollectionEndEvent):
            key_path.pop()
            wants_key.pop()
        elif isinstance(event, yaml.NodeEvent):
            if not key_path:
                yield key_path, event
            elif wants_key[-1] is None:
                key_path[-1] += 1
                yield key_path, event
            else:
                if wants_key[-1]:
                    key_path[-1] = getattr(event, "value", None)
                    yield key_path, event
                wants_key[-1] = not wants_key[-1]
            if isinstance(event, yaml.CollectionStartEvent):
                key_path.append(-1)
                is_mapping = isinstance(event, yaml.MappingStartEvent)
                wants_key.append(is_mapping or None)
                if len(key_path) > MOST_DEPTH:
                    return
