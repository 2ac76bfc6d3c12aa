"""Finds the files that a template or an environment names, and renames them in it.

python-heatclient decides what is a reference and where it leads, so that the same files
are sent as by ``openstack stack create``. It would also write each file anew as JSON.
Here the names are replaced in the user's own text, so that every line keeps its number.
"""

import json
from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import yaml

from nova_holistic.files.documents import KeyPath
from nova_holistic.files.source import Source
from nova_holistic.model.errors import InputError
from nova_holistic.patterns.hot.document import HeatDocument, if_template
from nova_holistic.patterns.hot.environment import REGISTRY
from nova_holistic.patterns.hot.inputs import MOST_RENDERED_MEGABYTES


class Reference(NamedTuple):
    key_path: KeyPath
    #: As the file gives it.
    name: str
    url: str

    @property
    def is_data(self) -> bool:
        """If not, it names a nested template."""
        return self.key_path[-1] == "get_file"


class _Mapping(dict[str, Any]):
    """Notes the URLs that heatclient writes over references, and keeps the names."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        super().__init__(values)
        self.urls: dict[str, str] = {}

    def __setitem__(self, key: str, url: str) -> None:
        self.urls[key] = url


class ReferringFile:
    """A template or an environment."""

    def __init__(self, source: Source, document: HeatDocument | None = None) -> None:
        self._source = source
        document = document or HeatDocument(source)
        self.fault = document.fault
        self.root: dict[str, Any] = document.root if type(document.root) is dict else {}

    @classmethod
    def if_template(cls, source: Source) -> "ReferringFile | None":
        document = if_template(source)
        return cls(source, document) if document else None

    def of_template(self, url: str) -> list[Reference]:
        """Each ``get_file`` and nested template, if this file is at ``url``."""
        return self._found(_library().resolve_template_get_files, (), url)

    def of_environment(self, url: str) -> list[Reference]:
        try:
            return self._found(_library().resolve_environment_urls, (REGISTRY,), url)
        except (AttributeError, TypeError):
            cause = f"{REGISTRY} must map each type to a type or a file"
            raise self.fault((REGISTRY,), cause) from None

    def _found(
        self, resolve: Callable[..., None], section: tuple[str, ...], url: str
    ) -> list[Reference]:
        root = json.loads(json.dumps(self.root), object_hook=_Mapping)
        base = _library().base_url_for_url(url)
        try:
            # With its own way to fetch, heatclient would put no limit on size or time.
            resolve(root.get(*section) if section else root, {}, base, True, _no_fetch)
        except ValueError as error:
            raise self._source.fault(f"it names a file by a bad URL: {error}") from None
        return list(_references(root, ()))

    def renamed(self, names: Mapping[Reference, str]) -> str:
        """The file's text, with a new name for each of these references."""
        changed = {each: name for each, name in names.items() if name != each.name}
        if not changed:
            return self._source.text
        wanted = json.loads(json.dumps(self.root))
        for each, name in changed.items():
            parent = wanted
            for key in each.key_path[:-1]:
                parent = parent[key]
            parent[each.key_path[-1]] = name
        pairs = {(each.key_path[-1], each.name): name for each, name in changed.items()}
        try:
            text = _replaced(self._source.text, pairs)
            edited = Source(self._source.path, MOST_RENDERED_MEGABYTES, text.encode())
            if ReferringFile(edited).root == wanted:
                return text
        except (InputError, yaml.YAMLError):
            pass
        # A name that is a YAML anchor or alias cannot be replaced where it stands.
        return json.dumps(wanted, indent=2, ensure_ascii=False)


def _library() -> Any:
    """It is imported late, since a pattern file needs none of it."""
    try:
        from heatclient.common import template_utils
    except ImportError:
        raise InputError("Install python-heatclient to use a Heat template.") from None
    return template_utils


def _no_fetch(method: str, url: str) -> str:
    return ""


def _references(value: Any, key_path: KeyPath) -> Iterator[Reference]:
    if isinstance(value, _Mapping):
        for key, each in value.items():
            if key in value.urls:
                yield Reference((*key_path, key), each, value.urls[key])
            else:
                yield from _references(each, (*key_path, key))
    elif isinstance(value, list):
        for nth, each in enumerate(value):
            yield from _references(each, (*key_path, nth))


def _replaced(text: str, names: Mapping[tuple[str | int, str], str]) -> str:
    """``names`` gives the new value for each pair of a key and its value."""
    parts: list[str] = []
    done = 0
    events: Iterator[Any] = yaml.parse(text, yaml.CBaseLoader)
    for key, value in pairwise(events):
        pair: Any = getattr(key, "value", None), getattr(value, "value", None)
        if pair in names:
            start, end = value.start_mark.index, value.end_mark.index
            line_ends = "\n" * text.count("\n", start, end)
            quoted = json.dumps(names[pair], ensure_ascii=False)
            parts += (text[done:start], quoted, line_ends)
            done = end
    return "".join((*parts, text[done:]))
