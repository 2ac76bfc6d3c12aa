"""Policy files, as Datalog or as Congress's YAML."""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from nova_holistic.files import values
from nova_holistic.files.documents import Document, KeyPath
from nova_holistic.files.source import Source
from nova_holistic.model.errors import InputError
from nova_holistic.model.text import quoted
from nova_holistic.policy.errors import DatalogText, line_and_column
from nova_holistic.policy.linking import link, prefix
from nova_holistic.policy.parsing import parse
from nova_holistic.policy.policy_set import PolicySet
from nova_holistic.policy.syntax import Clause, Policy, PolicyScope, Statement

MAX_MEGABYTES = 1
MAX_FILES = 200
LIBRARY = Path(__file__).with_name("library")

_DATALOG = ".dl"
_YAML = (".yaml", ".yml", ".json")
#: How a YAML or JSON document begins, and no Datalog does.
_YAML_START = re.compile(r"(?:\s|#[^\n]*+)*+(?:[-%\[{]|[\w-]++:\s)")
_SCOPES = ("holistic:project", "holistic:user")


def load(paths: Iterable[Path]) -> PolicySet:
    """Load policies from files, directories of them, and names in the library."""
    return load_sources(sources_in(paths))


def sources_in(paths: Iterable[Path]) -> list[Source]:
    files = {file.resolve(): file for path in paths for file in _files(path)}
    if len(files) > MAX_FILES:
        raise InputError(f"there are more than {MAX_FILES} policy files")
    return [Source(file, MAX_MEGABYTES) for file in files.values()]


def _files(path: Path) -> list[Path]:
    try:
        if not path.is_dir():
            shipped = LIBRARY / f"{str(path).removesuffix(_DATALOG)}{_DATALOG}"
            is_shipped = len(path.parts) == 1 and not path.exists() and shipped.exists()
            return [shipped if is_shipped else path]
        return sorted(
            file
            for file in path.iterdir()
            if file.suffix.lower() in (_DATALOG, *_YAML) and file.name[0] not in ".~"
        )
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}") from None


def source_of(file: str, content: str | bytes, name: str = "") -> Source:
    """A Source for content that was not read from a local file."""
    data = content.encode() if isinstance(content, str) else content
    return Source(Path(file), MAX_MEGABYTES, data, name)


def load_sources(
    sources: Iterable[Source], fallbacks: Iterable[Source] = ()
) -> PolicySet:
    """A policy in ``fallbacks`` is used only if no other has its name."""
    policies: dict[str, Policy] = {}
    empty = []
    for source in sources:
        if not source.data.strip():
            # A failed copy or download leaves such a file.
            empty.append(f"{source.name} is empty, so it states no rule")
        for policy in _policies(source):
            first = policies.setdefault(prefix(policy.name), policy)
            if first is not policy:
                cause = f"{first.file} also has a policy named {quoted(policy.name)}"
                raise source.fault(cause)
    for policy in (each for source in fallbacks for each in _policies(source)):
        policies.setdefault(prefix(policy.name), policy)
    policy_set = link(list(policies.values()))
    return dataclasses.replace(policy_set, remarks=[*empty, *policy_set.remarks])


def _text(source: Source) -> str:
    return source.text.replace("\r\n", "\n").replace("\r", "\n")


def _policies(source: Source) -> Iterator[Policy]:
    # Even a JSON policy must have a text, since the scheduler sends that to the audit.
    suffix, text = source.path.suffix.lower(), _text(source)
    if suffix in _YAML or (suffix != _DATALOG and _YAML_START.match(text)):
        yield from _from_yaml(source)
    else:
        origin = DatalogText(source.name, partial(line_and_column, text))
        yield _policy(source, source.path.stem, parse(text, origin))


def _policy(
    source: Source,
    name: str,
    statements: Sequence[Statement],
    projects: Iterable[str] = (),
    users: Iterable[str] = (),
) -> Policy:
    owners = dict(zip(_SCOPES, (set(projects), set(users)), strict=True))
    others = []
    for each in statements:
        if not isinstance(each, Clause) or each.head.table not in owners:
            others.append(each)
            continue
        head = each.head
        owner = head.positional[0] if len(head.positional) == 1 else None
        if each.body or head.named or head.modal or not isinstance(owner, str):
            raise head.position.fault(f'this must be a fact, as in {head.table}("ID")')
        owners[head.table].add(owner)
    return Policy(
        name, source.name, others, PolicyScope(*map(frozenset, owners.values()))
    )


def _rule_text(value: Any) -> str:
    return value if type(value) is str else values.text(value)


def _ignored(value: Any) -> None:
    """Congress stores these, and nothing here needs them."""


def _rule(value: Any) -> dict[str, str]:
    keys = dict.fromkeys(("comment", "name", "id"), _ignored) | {"rule": _rule_text}
    if type(value) is str:
        return {"text": value}
    return values.record(dict, keys, "rule")(value)


_POLICY: values.Reader[dict[str, Any]] = values.record(
    dict,
    {
        "name": values.text,
        "rules": values.list_of(_rule),
        "project": values.texts,
        "user": values.texts,
        **dict.fromkeys(
            ("description", "depends-on", "kind", "abbreviation", "id"), _ignored
        ),
    },
    "rules",
)


def _from_yaml(source: Source) -> Iterator[Policy]:
    document = Document(source)
    if document.root is None:
        return
    several = type(document.root) is list
    try:
        entries = values.list_of(_POLICY)(document.root) if several else None
        entries = [_POLICY(document.root)] if entries is None else entries
    except values.Invalid as error:
        raise document.fault(error.key_path, str(error)) from None
    for nth, (entry, raw) in enumerate(
        zip(entries, document.root if several else [document.root], strict=True)
    ):
        start: KeyPath = [nth] if several else []
        for key in ("project", "user"):
            if key in raw and not entry.get(key):
                # If it were ignored, the policy would apply to everyone.
                raise document.fault([*start, key], f"{key} is empty")
        statements = []
        for number, rule in enumerate(entry["rules"]):
            text = rule.get("rule", rule.get("text"))
            key_path = [*start, "rules", number, *(["rule"] if "rule" in rule else [])]
            locate = partial(_locate, source, document, key_path, text)
            statements += parse(text, DatalogText(source.name, locate))
        name = entry.get("name", source.path.stem)
        owners = (entry.get("project", ()), entry.get("user", ()))
        yield _policy(source, name, statements, *owners)


def _locate(
    source: Source, document: Document, key_path: KeyPath, rule: str, offset: int
) -> tuple[int, int]:
    """YAML folds lines and drops quotes, so find the rule's characters one by one."""
    text, line = _text(source), document.line(key_path) or 1
    at = sum(len(each) + 1 for each in text.split("\n")[: line - 1])
    if key_path[-1] == "rule" and (key := re.compile(r"rule\W?\s*:").search(text, at)):
        at = key.end()
    marks = "".join(rule[: offset + 1].split())
    for character in marks:
        if not (at := text.find(character, at) + 1):
            return line, 1
    is_past_end = not rule[offset : offset + 1].strip()
    return line_and_column(text, at - (not is_past_end))
