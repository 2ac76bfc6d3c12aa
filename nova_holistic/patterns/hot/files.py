"""The files of a stack. Only those that were sent are read."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from nova_holistic.files.documents import KeyPath
from nova_holistic.files.source import Source
from nova_holistic.files.values import Invalid
from nova_holistic.model.errors import InputError
from nova_holistic.model.text import plain, quoted
from nova_holistic.patterns.hot import dialects
from nova_holistic.patterns.hot.document import HeatDocument
from nova_holistic.patterns.hot.inputs import (
    MOST_FILES,
    MOST_MEGABYTES,
    MOST_STEPS,
    MOST_TOTAL_MEGABYTES,
)
from nova_holistic.patterns.hot.unknowns import Budget

#: The key of the top template. The paths of this package start with a file's key.
ROOT = ""
#: Heat takes a type with one of these endings for a nested template.
ENDINGS = (".yaml", ".template")
#: The properties that hold the definition of a group's members.
_MEMBER_KEYS = ("resource_def", "resource")


class Template(NamedTuple):
    key: str
    root: dict[str, Any]
    dialect: dialects.Dialect

    def section(self, word: str) -> dict[str, Any]:
        key = self.dialect.key(word)
        if type(section := self.root.get(key) or {}) is not dict:
            raise Invalid("expected a mapping", self.key, key)
        return section


def encoded(text: str) -> bytes:
    """JSON can carry half of a surrogate pair. The parser then names its line."""
    return text.encode(errors="surrogatepass")


class Files:
    def __init__(
        self, source: Source, root: HeatDocument, texts: Mapping[str, str]
    ) -> None:
        self.texts = texts
        #: The keys that a ``get_file`` names, in the templates that have been read.
        self.included: set[str] = set()
        self._root_source = source
        self._documents = {ROOT: root}
        self._templates: dict[str, Template] = {}
        # An alias may repeat much of a file, so the sizes alone do not bound the work.
        self._budget = Budget(MOST_STEPS)
        if len(texts) > MOST_FILES:
            cause = f"it comes with {len(texts):,} files; the limit is {MOST_FILES:,}"
            raise source.fault(cause)
        size = sum(len(encoded(key + text)) for key, text in texts.items())
        if len(source.data) + size > MOST_TOTAL_MEGABYTES * 2**20:
            limit = f"the limit of {MOST_TOTAL_MEGABYTES} MiB"
            raise source.fault(f"with its files, it is larger than {limit}")
        self._sources = {
            key: Source(Path(), MOST_MEGABYTES, encoded(text), plain(key))
            for key, text in texts.items()
        }

    @property
    def templates(self) -> list[Template]:
        """Those that have been read so far."""
        return list(self._templates.values())

    def document(self, key: str) -> HeatDocument:
        if key not in self._documents:
            self._documents[key] = HeatDocument(self._sources[key])
            self._budget.scan(self._documents[key].root, (key,))
        return self._documents[key]

    def template(self, key: str, named_at: KeyPath = (ROOT,)) -> Template:
        """Read a template, and all that it names, whether or not they will be used.

        Heat would fetch a template that is missing, and we could not know its servers.
        """
        waiting = [(key, named_at)]
        while waiting:
            name, key_path = waiting.pop()
            if name not in self._templates:
                template = self._templates[name] = self._read(name, key_path)
                waiting += self._nested(template, template.root, (name,))
        return self._templates[key]

    def require(self, key: str, named_at: KeyPath) -> None:
        if key not in self.texts:
            raise Invalid(f"the file {quoted(key)} was not sent with it", *named_at)

    def place(self, key_path: KeyPath) -> tuple[str, int | None]:
        """Return the file's name, and the line."""
        key = str(key_path[0])
        return key or self._root_source.name, self.document(key).line(key_path[1:])

    def fault(self, key_path: KeyPath, cause: str) -> InputError:
        key, *rest = key_path or (ROOT,)
        return self.document(str(key)).fault(rest, cause)

    def _read(self, key: str, named_at: KeyPath) -> Template:
        if key != ROOT:
            self.require(key, named_at)
        if not dialects.is_template(root := self.document(key).root):
            raise Invalid(f"{quoted(key)} has no {dialects.HOT}", *named_at)
        try:
            return Template(key, root, dialects.of(root))
        except Invalid as error:
            raise error.under(key) from None

    def _nested(
        self, template: Template, value: Any, key_path: KeyPath
    ) -> Iterator[tuple[str, KeyPath]]:
        """Yield the templates that a value names, and check each ``get_file``."""
        dialect = template.dialect
        if type(value) is dict:
            function, file = dialect.call(value)
            if function == "get_file" and type(file) is str:
                self.require(file, key_path)
                self.included.add(file)
            is_resource = len(key_path) == 3 and key_path[1] == dialect.key("resources")
            if is_resource or key_path[-1] in _MEMBER_KEYS:
                kind = value.get(key := dialect.key("type") if is_resource else "type")
                if type(kind) is str and kind.endswith(ENDINGS):
                    yield kind, (*key_path, key)
        if type(value) in (dict, list):
            for step, each in (
                value.items() if type(value) is dict else enumerate(value)
            ):
                yield from self._nested(template, each, (*key_path, step))
