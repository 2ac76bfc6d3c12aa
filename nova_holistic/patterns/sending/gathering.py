"""Gathers a template's files, environments and parameters, as Heat's client does.

Heat's client names each file by its absolute URL. Here a local file is named by its
path from the template's directory, which is shorter in errors and reveals less.
"""

import argparse
import base64
import http.client
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib import parse, request

from nova_holistic.files.source import Source
from nova_holistic.model.errors import InputError
from nova_holistic.model.text import quoted
from nova_holistic.patterns.hot import inputs
from nova_holistic.patterns.hot.document import HeatDocument
from nova_holistic.patterns.hot.environment import DEFAULTS, PARAMETERS, merged
from nova_holistic.patterns.hot.files import Files
from nova_holistic.patterns.hot.inputs import MOST_MEGABYTES, StackInputs
from nova_holistic.patterns.sending.references import Reference, ReferringFile

_REMOTE = ("http://", "https://")
_FETCH_SECONDS = 30


class Gathered(NamedTuple):
    #: The pattern or template, without its directory.
    file: str
    text: str
    parameters: dict[str, str]
    inputs: StackInputs

    def given_values(self) -> dict[str, Any]:
        """Return all its parameters and their defaults, as an environment."""
        if not (self.parameters or self.inputs.environment_files):
            return {}
        source = Source(Path(self.file), MOST_MEGABYTES, self.text.encode())
        files = Files(source, HeatDocument(source), self.inputs.files)
        found = merged(files, self.inputs)
        found[PARAMETERS] = {**found.get(PARAMETERS, {}), **self.parameters}
        return {key: found[key] for key in (PARAMETERS, DEFAULTS) if found.get(key)}


def gather(file: str, arguments: argparse.Namespace) -> Gathered:
    """Read a pattern or a template by its path or URL, with all that it names."""
    source, url = _given(file)
    found = _Files(url)
    found.count(source, source.text)
    template = ReferringFile.if_template(source)
    text = found.follow(template, url, ()) if template else source.text
    environments = [found.add_environment(each) for each in arguments.environment]
    declared = template.root.get("parameters") if template else None
    parameters = _parameters(arguments, declared if type(declared) is dict else {})
    parameters |= found.parameter_files(arguments.parameter_file)
    stack = StackInputs(files=found.texts, environment_files=environments)
    return Gathered(source.path.name, text, parameters, stack)


def gather_values(arguments: argparse.Namespace) -> tuple[dict[str, str], StackInputs]:
    """For a pattern that is held already. Paths start from the current directory."""
    found = _Files((Path.cwd() / "pattern").as_uri())
    keys = [found.add_environment(each) for each in arguments.environment]
    parameters = _parameters(arguments, {})
    parameters |= found.parameter_files(arguments.parameter_file)
    return parameters, StackInputs(files=found.texts, environment_files=keys)


class _Files:
    def __init__(self, root: str) -> None:
        self._root = root
        self._directory = Path() if _is_remote(root) else _path(root).parent
        self._files = self._bytes = 0
        #: By the names that Heat will know them by.
        self.texts: dict[str, str] = {}

    def follow(self, template: ReferringFile, url: str, outer: Sequence[str]) -> str:
        """Add the files that a template names, and return its text with their keys."""
        chain = (*outer, self._key(url))
        return template.renamed(
            {x: self._add(template, x, chain) for x in template.of_template(url)}
        )

    def add_environment(self, given: str) -> str:
        source, url = _given(given)
        self.count(source, source.text)
        environment, key = ReferringFile(source), self._key(url)
        named = environment.of_environment(url)
        text = environment.renamed({x: self._add(environment, x, [key]) for x in named})
        # The server drops environments, so one must not stand for a ``get_file`` too.
        while key in self.texts:
            key += "~"
        self.texts[key] = text
        return key

    def parameter_files(self, given: Sequence[str]) -> dict[str, str]:
        """As in Heat's client, each path starts from the template's directory."""
        values = {}
        for name, file in map(_pair, given):
            source = _read(parse.urljoin(self._root, file), file)
            values[name] = self.count(source, _as_data(source))
        return values

    def count(self, source: Source, text: str) -> str:
        self._files += 1
        self._bytes += (size := len(text.encode()))
        if size > MOST_MEGABYTES * 2**20:
            raise source.fault(f"as text it passes the limit of {MOST_MEGABYTES} MiB")
        if self._bytes > (most := inputs.MOST_TOTAL_MEGABYTES) * 2**20:
            raise source.fault(f"with it, the files pass the limit of {most} MiB")
        # The template itself is not among the files.
        if self._files > (most := inputs.MOST_FILES) + 1:
            raise source.fault(f"with it, there are more than {most:,} files")
        return text

    def _add(self, owner: ReferringFile, named: Reference, chain: Sequence[str]) -> str:
        """``chain`` has the files that lead to this one. The last is ``owner``."""
        url, key = named.url, self._key(named.url)
        try:
            if _is_remote(chain[-1]) and not _is_remote(url):
                raise InputError(f"a remote file may not name {quoted(named.name)}")
            if key in chain:
                cycle = " -> ".join((*chain[chain.index(key) :], key))
                raise InputError(f"the templates include each other: {cycle}")
            if key in self.texts:
                return key
            source = _read(url, key)
        except InputError as error:
            raise owner.fault(named.key_path, str(error)) from None
        text = self.count(source, _as_data(source) if named.is_data else source.text)
        if template := ReferringFile.if_template(source):
            if len(chain) > (most := inputs.MOST_NESTING):
                cause = f"templates are nested more than {most} deep"
                raise owner.fault(named.key_path, cause)
            renamed = self.follow(template, url, chain)
            text = text if renamed == source.text else renamed
        self.texts[key] = text
        return key

    def _key(self, url: str) -> str:
        if not url.startswith("file:"):
            return url
        return Path(os.path.relpath(_path(url), self._directory)).as_posix()


def _given(name: str) -> tuple[Source, str]:
    """Read a file that the command line names, and return its URL too."""
    if _is_remote(name) or name.startswith("file:"):
        return _read(name, name), name
    return Source(Path(name), MOST_MEGABYTES), Path(name).resolve().as_uri()


def _read(url: str, name: str) -> Source:
    if url.startswith("file:"):
        return Source(_path(url), MOST_MEGABYTES, name=name)
    if not _is_remote(url):
        raise InputError(f"{name}: expected a path, or an http or https URL")
    try:
        with request.urlopen(url, timeout=_FETCH_SECONDS) as reply:
            data = reply.read(MOST_MEGABYTES * 2**20 + 1)
    except (OSError, ValueError, http.client.HTTPException) as error:
        cause = getattr(error, "reason", error)
        raise InputError(f"{name}: cannot fetch it: {cause}") from None
    return Source(_path(url), MOST_MEGABYTES, data, name)


def _is_remote(url: str) -> bool:
    return url.lower().startswith(_REMOTE)


def _path(url: str) -> Path:
    return Path(request.url2pathname(parse.urlsplit(url).path))


def _as_data(source: Source) -> str:
    """As Heat's client sends it: unchanged if it is UTF-8, and otherwise in base64."""
    try:
        return source.data.decode()
    except UnicodeDecodeError:
        return base64.encodebytes(source.data).decode()


def _parameters(
    arguments: argparse.Namespace, declared: Mapping[str, Any]
) -> dict[str, str]:
    given = arguments.parameter
    # Heat's client splits a lone ``a=1;b=2``. Here a value may have a semicolon too.
    parts = given[0].split(";") if len(given) == 1 else given
    if all("=" in each and _pair(each)[0] in declared for each in parts):
        given = parts
    values = defaultdict(list)
    for name, value in map(_pair, given):
        values[name].append(value)
    return {
        name: ",".join(each) if _is_list(declared.get(name)) else each[-1]
        for name, each in values.items()
    }


def _is_list(parameter: Any) -> bool:
    return type(parameter) is dict and parameter.get("type") == "comma_delimited_list"


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"expected KEY=VALUE, not {quoted(text)}")
    return name.strip(), value
