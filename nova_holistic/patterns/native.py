"""The pattern format. schema.json describes the same keys."""

import json
import re
from collections.abc import Iterator, Mapping
from importlib import resources
from typing import Any

from nova_holistic.files import values
from nova_holistic.files.documents import Document, Trail
from nova_holistic.files.values import Invalid, list_of, mapping_of, record, text
from nova_holistic.model import ties
from nova_holistic.model.hosts import HOST
from nova_holistic.model.rules import POLICIES, PREFIX, Mode
from nova_holistic.model.text import quoted
from nova_holistic.model.ties import RoleTie
from nova_holistic.model.typos import fold, nearest
from nova_holistic.patterns.pattern import (
    MOST_SERVERS,
    SERVER,
    Component,
    Link,
    Named,
    Output,
    Pattern,
    Pin,
    Relation,
    Role,
    ServerGroup,
    Volume,
)

VERSION = 1
_MOST_SCRIPT = 65_536
_MOST_GB = 1_000_000
_MOST_MBPS = 10_000_000

Fields = dict[str, Any]


def schema() -> Any:
    return json.loads((resources.files(__package__) / "schema.json").read_text())


def read(document: Document, default_name: str) -> Pattern:
    fields: Fields = record(dict, PATTERN, "servers")(document.root)
    return Pattern(
        name=fields.get("name", default_name),
        roles={name: _role(name, each) for name, each in fields["servers"].items()},
        ties=[tie for each in fields.get("rules", ()) for tie in each],
        links=fields.get("links", ()),
        components={
            name: Component(name=name, **each)
            for name, each in fields.get("components", {}).items()
        },
        fault=document.fault,
    )


def _role(name: str, fields: Fields) -> Role:
    trail = ("servers", name)
    hints = {key: [value] for key, value in fields.get("rules", {}).items()}
    group = None
    if hints:
        # A rule on hosts is Nova's own policy, which even stock Nova upholds.
        on_hosts = f"{PREFIX}:{HOST}"
        mode = fold(hints.get(on_hosts, [""])[0]).replace("_", "-")
        if mode in POLICIES:
            del hints[on_hosts]
        group = ServerGroup(
            name, Mode(mode) if mode in POLICIES else Mode.SOFT_ANTI_AFFINITY
        )
    pin = fields.get("pin", {})
    return Role(
        name=name,
        trail=trail,
        count=fields.get("count"),
        flavor=Named(fields["flavor"], (*trail, "flavor")),
        image=_named(fields, "image", trail),
        key_name=_named(fields, "key_name", trail),
        networks=[
            Named(each, (*trail, "networks", nth))
            for nth, each in enumerate(fields.get("networks", ()))
        ],
        allocate_network="none" if "networks" in fields else "auto",
        security_groups=fields.get("security_groups", ()),
        zone=fields.get("zone"),
        group=group,
        hints=hints,
        pin=pin if type(pin) is dict else {},
        pins=pin if type(pin) is list else (),
        volumes=[
            _volume(key, each, (*trail, "volumes", key))
            for key, each in fields.get("volumes", {}).items()
        ],
    )


def _volume(name: str, fields: Fields, trail: Trail) -> Volume:
    return Volume(
        name=name,
        trail=trail,
        size=fields["size"],
        type=_named(fields, "type", trail),
        relations=[
            Relation(other, level, key == "near")
            for key in ("near", "apart")
            for other, level in fields.get(key, {}).items()
        ],
        rules=fields.get("rules", {}),
        pin=fields.get("pin", {}),
    )


def _named(fields: Fields, key: str, trail: Trail) -> Named | None:
    return Named(fields[key], (*trail, key)) if key in fields else None


def _matching(expression: str, words: str) -> values.Reader[str]:
    def check(value: Any) -> str:
        if not re.fullmatch(expression, name := text(value)):
            raise Invalid(f"{quoted(name)} will not do as a name: use {words}")
        return name

    return check


_name = _matching(
    r"[A-Za-z][A-Za-z0-9_-]{0,39}", "up to 40 letters, digits, - and _, a letter first"
)
# Lower case, so that no value can become PATH, IFS or the like.
_variable = _matching(
    r"(?!deploy_|heat_|show$)[a-z][a-z0-9_]{0,39}",
    "up to 40 lower-case letters, digits and _, and none of Heat's own, "
    "which are show, deploy_... and heat_...",
)


def within(most: int) -> values.Reader[int]:
    def check(value: Any) -> int:
        if not 1 <= (number := values.whole(value)) <= most:
            raise Invalid(f"it must be from 1 to {most:,}, not {number:,}")
        return number

    return check


def _entries(
    read: values.Reader[Any], spell: values.Reader[str] = _name
) -> values.Reader[dict[str, Any]]:
    """Unlike a key of a record, one that is left empty here is a mistake."""

    def read_all(mapping: Any) -> dict[str, Any]:
        for key, value in mapping.items() if type(mapping) is dict else ():
            if value is None:
                raise Invalid("it is empty", key)
        return mapping_of(read, spell)(mapping)

    return read_all


def _version(value: Any) -> None:
    if values.whole(value) != VERSION:
        raise Invalid(f"this release reads version {VERSION} only")


def _mode(value: Any) -> Mode:
    if (mode := fold(text(value)).replace("_", "-")) not in ties.MODES:
        raise Invalid(f"expected {' or '.join(ties.MODES)}, not {quoted(value)}")
    return Mode(mode)


def _hint(key: str) -> str:
    return f"{PREFIX}:{text(key).lower().removeprefix(f'{PREFIX}:')}"


_pin: values.Reader[Pin] = _entries(values.texts, text)


def _pins(value: Any) -> Pin | list[Pin]:
    return list_of(_pin)(value) if type(value) is list else _pin(value)


def _relations(value: Any) -> Mapping[str, str]:
    return _entries(text)(value) if type(value) is dict else {SERVER: text(value)}


def _ties(value: Any) -> list[RoleTie]:
    fields = _entries(lambda each: each, text)(value)
    if "between" not in fields:
        guess = nearest("between", fields) if fields else ""
        raise Invalid("between is missing", *[guess] * bool(guess))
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


def _input(value: Any) -> Output | str:
    if type(value) is dict:
        literal: Fields = record(dict, {"value": _literal}, "value")(value)
        return str(literal["value"])
    component, dot, name = text(value).partition(".")
    if not dot:
        raise Invalid("expected COMPONENT.OUTPUT, or {value: TEXT}")
    return Output(component, name)


def _literal(value: Any) -> str:
    return value if value == "" else _script(value)


def _outputs(value: Any) -> list[str]:
    return list(dict.fromkeys(_each(_variable, value)))


def _each(read: values.Reader[str], value: Any) -> Iterator[str]:
    return map(read, values.texts(value))


VOLUME: Mapping[str, values.Reader[Any]] = {
    "size": within(_MOST_GB),
    "type": text,
    **dict.fromkeys(("near", "apart"), _relations),
    "rules": _entries(_mode, text),
    "pin": _pin,
}
ROLE: Mapping[str, values.Reader[Any]] = {
    "count": within(MOST_SERVERS),
    **dict.fromkeys(("flavor", "image", "key_name", "zone"), text),
    **dict.fromkeys(("networks", "security_groups"), values.texts),
    "rules": _entries(text, _hint),
    "pin": _pins,
    "volumes": _entries(record(dict, VOLUME, "size")),
}
LINK: Mapping[str, values.Reader[Any]] = {
    "between": values.texts,
    "mbps": values.number,
}
COMPONENT: Mapping[str, values.Reader[Any]] = {
    "server": text,
    "run": _script,
    "inputs": _entries(_input, _variable),
    "outputs": _outputs,
    "after": values.texts,
    "seconds": values.number,
}
PATTERN: Mapping[str, values.Reader[Any]] = {
    "version": _version,
    "name": _name,
    "description": _script,
    "servers": _entries(record(dict, ROLE, "flavor", "image")),
    "rules": list_of(_ties),
    "links": list_of(record(_link, LINK, "between", "mbps")),
    "components": _entries(record(dict, COMPONENT, "server", "run")),
}
