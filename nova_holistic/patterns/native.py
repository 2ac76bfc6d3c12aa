"""The pattern file format. Its reader and its JSON Schema both come from this file."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from nova_holistic.files import values
from nova_holistic.files.documents import Document, KeyPath
from nova_holistic.files.values import Invalid, mapping_of, text
from nova_holistic.model import ties
from nova_holistic.model.hosts import HOST
from nova_holistic.model.rules import POLICIES, PREFIX, Mode
from nova_holistic.model.text import quoted
from nova_holistic.model.ties import RoleTie
from nova_holistic.model.typos import fold, nearest
from nova_holistic.patterns import native_ports
from nova_holistic.patterns.fields import (
    SCALAR,
    TEXT,
    Field,
    array,
    converted,
    either,
    integer,
    mapping,
    matching,
    one_or_more,
    record,
)
from nova_holistic.patterns.pattern import (
    MOST_ENTRIES,
    MOST_ROLES,
    MOST_SERVERS,
    SERVER,
    Component,
    Link,
    NamedResource,
    Output,
    Pattern,
    Role,
    RoleGroup,
    Volume,
    VolumeRelation,
)

VERSION = 1
_MOST_SCRIPT = 65_536
_MOST_GB = 1_000_000
_MOST_MBPS = 10_000_000

Fields = dict[str, Any]


def schema() -> Any:
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A nova-holistic pattern",
        **_PATTERN.schema,
    }


def read(document: Document, default_name: str) -> Pattern:
    fields: Fields = _PATTERN.read(document.root)
    roles = {name: _role(name, each) for name, each in fields["servers"].items()}
    named = {name: each.get("group") for name, each in fields["servers"].items()}
    _form_groups(roles, named)
    return Pattern(
        name=fields.get("name", default_name),
        roles=roles,
        ties=[tie for each in fields.get("rules", ()) for tie in each],
        links=fields.get("links", ()),
        components={
            name: Component(name=name, **each)
            for name, each in fields.get("components", {}).items()
        },
        fault=document.fault,
    )


def _role(name: str, fields: Fields) -> Role:
    key_path = ("servers", name)
    hints = {key: [value] for key, value in fields.get("rules", {}).items()}
    pin = fields.get("pin", {})
    return Role(
        name=name,
        key_path=key_path,
        count=fields.get("count"),
        flavor=NamedResource(fields["flavor"], (*key_path, "flavor")),
        image=_named(fields, "image", key_path),
        key_name=_named(fields, "key_name", key_path),
        ports=native_ports.read(fields, key_path),
        allocate_network="none" if "networks" in fields else "auto",
        security_groups=fields.get("security_groups", ()),
        zone=fields.get("zone"),
        hints=hints,
        hint_paths={
            key: (*key_path, "rules", key.removeprefix(f"{PREFIX}:")) for key in hints
        },
        pin=pin if type(pin) is dict else {},
        pins=pin if type(pin) is list else (),
        volumes=[
            _volume(key, each, (*key_path, "volumes", key))
            for key, each in fields.get("volumes", {}).items()
        ],
    )


def _form_groups(roles: Mapping[str, Role], named: Mapping[str, str | None]) -> None:
    """A role with rules is in the group of its own name, unless it names another."""
    members = defaultdict(list)
    for name, role in roles.items():
        if role.hints or named[name] or name in named.values():
            members[named[name] or name].append(role)
    for name, its in members.items():
        group = RoleGroup(name, _take_policy(its))
        for role in its:
            role.group = group


def _take_policy(roles: Sequence[Role]) -> Mode:
    """A rule on hosts becomes the group's policy, which stock Nova enforces too."""
    key, mode = f"{PREFIX}:{HOST}", None
    for role in (each for each in roles if key in each.hints):
        stated = fold(role.hints[key][0]).replace("_", "-")
        if mode not in (None, stated):
            cause = f"another role of its group has {quoted(mode)}"
            raise Invalid(cause, *role.hint_path(key))
        if (mode := stated) in POLICIES:
            role.hints = {k: value for k, value in role.hints.items() if k != key}
    return Mode(mode) if mode in POLICIES else Mode.SOFT_ANTI_AFFINITY


def _volume(name: str, fields: Fields, key_path: KeyPath) -> Volume:
    return Volume(
        name=name,
        key_path=key_path,
        size=fields["size"],
        type=_named(fields, "type", key_path),
        relations=[
            VolumeRelation(other, level, key == "near")
            for key in ("near", "apart")
            for other, level in fields.get(key, {}).items()
        ],
        rules=fields.get("rules", {}),
        pin=fields.get("pin", {}),
    )


def _named(fields: Fields, key: str, key_path: KeyPath) -> NamedResource | None:
    return NamedResource(fields[key], (*key_path, key)) if key in fields else None


def _version(value: Any) -> None:
    if values.whole(value) != VERSION:
        raise Invalid(f"this release reads version {VERSION} only")


def _mode(value: Any) -> Mode:
    if (mode := fold(text(value)).replace("_", "-")) not in ties.MODES:
        raise Invalid(f"expected {' or '.join(ties.MODES)}, not {quoted(value)}")
    return Mode(mode)


def _hint(key: str) -> str:
    return f"{PREFIX}:{key.lower().removeprefix(f'{PREFIX}:')}"


def _ties(value: Any) -> list[RoleTie]:
    fields = mapping(TEXT, Field(lambda each: each, {})).read(value)
    if "between" not in fields:
        misspelt = [nearest("between", fields)] if fields else []
        raise Invalid("between is missing", *misspelt)
    try:
        parties = values.texts(fields.pop("between"))
        if len(set(parties)) < max(2, len(parties)):
            raise Invalid("name two or more, once each")
    except Invalid as error:
        raise error.under("between") from None
    if not fields:
        raise Invalid("it needs a rule, such as rack: anti-affinity")
    modes = mapping_of(_mode)(fields).items()
    return [RoleTie(level, mode is Mode.AFFINITY, parties) for level, mode in modes]


def _link(between: list[str], mbps: float) -> Link:
    if len(between) != 2:
        raise Invalid("name two roles, or one twice", "between")
    if not 0 < mbps <= _MOST_MBPS:
        raise Invalid(f"it must be above 0, and at most {_MOST_MBPS:,}", "mbps")
    return Link(between[0], between[1], mbps)


def _script(value: Any) -> str:
    script = value if type(value) is str and value.strip() else text(value)
    if len(script) > _MOST_SCRIPT or "\0" in script:
        raise Invalid(f"it must be text of at most {_MOST_SCRIPT:,} characters")
    return script.replace("\r\n", "\n")


def _output_reference(value: Any) -> Output:
    component, dot, name = text(value).partition(".")
    if not dot:
        raise Invalid("expected COMPONENT.OUTPUT, or {value: TEXT}")
    return Output(component, name)


_NAME = matching(
    r"[A-Za-z][A-Za-z0-9_-]{0,39}", "up to 40 letters, digits, - and _, a letter first"
)
# Only lower case is allowed, so that an input cannot set PATH, IFS or the like.
_VARIABLE = matching(
    r"(?!deploy_|heat_|show$)[a-z][a-z0-9_]{0,39}",
    "up to 40 lower-case letters, digits and _, and none of Heat's own, "
    "which are show, deploy_... and heat_...",
)
_TEXTS = one_or_more(TEXT)
_NUMBER = Field(values.number, {"type": "number", "minimum": 0})
_SCRIPT = Field(
    _script, {"type": ["string", "boolean"], "minLength": 1, "maxLength": _MOST_SCRIPT}
)
# Only the cloud knows its levels, so the schema allows any key.
_LEVEL = Field(text, {})
_MODE = Field(_mode, {"enum": [str(mode) for mode in ties.MODES]})
_PIN = mapping(_LEVEL, _TEXTS).doc("For operators: the domains allowed at each level")
_RELATIONS = either(
    converted(TEXT, lambda level: {SERVER: level}), dict, mapping(_NAME, TEXT)
)
_VOLUME = record(
    dict,
    "size",
    size=integer(_MOST_GB).doc("In GB"),
    type=TEXT,
    near=_RELATIONS.doc(
        'The level that it shares with its server, or a level for "server" and for '
        "other volumes by name"
    ),
    apart=_RELATIONS.doc("As near, for the levels that it must not share"),
    rules=mapping(_LEVEL, _MODE).doc(
        "By level, among its copies on the role's servers"
    ),
    pin=_PIN,
)
_ROLE = record(
    dict,
    "flavor",
    "image",
    count=integer(MOST_SERVERS).doc("With a count, its components' outputs are lists"),
    flavor=TEXT,
    image=TEXT,
    key_name=TEXT,
    zone=TEXT.doc("An availability zone"),
    networks=native_ports.NETWORKS,
    security_groups=_TEXTS,
    group=_NAME.doc("Roles that give the same name share one server group"),
    rules=mapping(converted(_LEVEL, _hint), TEXT).doc(
        "Group hints and the role's partition, without the prefix"
    ),
    pin=either(_PIN, list, array(_PIN)).doc(
        "For all its servers, or a list with one for each"
    ),
    volumes=mapping(_NAME, _VOLUME).doc("Each server gets one of each"),
)
_RULE = Field(_ties, mapping(_LEVEL, _MODE).schema).doc(
    "By level, among roles and ROLE.VOLUME",
    required=["between"],
    minProperties=2,
    properties={"between": array(TEXT, minItems=2, uniqueItems=True).schema},
)
_LINK = record(
    _link,
    "between",
    "mbps",
    between=Field(values.texts, array(_NAME, minItems=2, maxItems=2).schema),
    mbps=_NUMBER.doc(
        "The total, shared evenly among the pairs of their servers",
        exclusiveMinimum=0,
        maximum=_MOST_MBPS,
    ),
)
_INPUT = either(
    Field(_output_reference, {"type": "string", "pattern": r"\."}).doc(
        "COMPONENT.OUTPUT"
    ),
    dict,
    record(
        lambda value: value,
        "value",
        value=Field(lambda value: value if value == "" else _script(value), SCALAR),
    ),
)
_COMPONENT = record(
    dict,
    "server",
    "run",
    server=Field(text, _NAME.schema).doc("The role on whose servers it runs"),
    run=_SCRIPT.doc("A script, which sh runs unless it starts with #!"),
    inputs=mapping(_VARIABLE, _INPUT),
    outputs=converted(one_or_more(_VARIABLE), lambda names: list(dict.fromkeys(names))),
    after=_TEXTS.doc("Components to wait for, without taking a value from them"),
    seconds=_NUMBER.doc("About how long it takes, for the critical path"),
)
_PATTERN = record(
    dict,
    "servers",
    version=Field(_version, {"const": VERSION}),
    name=_NAME.doc("By default, the file's name"),
    description=Field(_script, {"type": "string"}),
    servers=mapping(_NAME, _ROLE, minProperties=1, maxProperties=MOST_ROLES).doc(
        "The roles"
    ),
    rules=array(_RULE, maxItems=MOST_ENTRIES),
    links=array(_LINK, maxItems=MOST_ENTRIES),
    components=mapping(_NAME, _COMPONENT, maxProperties=MOST_ENTRIES),
)
