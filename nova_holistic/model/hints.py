"""Parsing ``holistic:`` scheduler hints and flavor extra specs."""

import re
import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from nova_holistic.model.errors import InvalidHint
from nova_holistic.model.rules import (
    IN,
    MODE,
    NO_LEVEL,
    NUMERIC_KEYS,
    PARTITION,
    PARTITIONS,
    PREFIX,
    Mode,
    Rule,
    RuleSource,
    hint_name,
)
from nova_holistic.model.typos import fold, nearest, quote_input

SIZE = "size"
HOLD = "hold"
SAME_AS = "same_as"
DIFFERENT_FROM = "different_from"
KEYS = (*NUMERIC_KEYS, SAME_AS, DIFFERENT_FROM, IN)
#: Nova's own hints that name servers, each with the filter that reads it.
HOST_HINTS = {"same_host": "SameHostFilter", "different_host": "DifferentHostFilter"}

MAX_NUMBER = 100_000
MAX_LENGTH = 4096
MAX_ITEMS = 100
MAX_PARTITIONS = 32
MAX_PARTITION_NAME = 63

_FAILURE_DOMAIN_ALIAS = "different_failure_domain"
_ALIASES = {
    "same_rack": ("rack", SAME_AS),
    "different_rack": ("rack", DIFFERENT_FROM),
    _FAILURE_DOMAIN_ALIAS: ("failure_domain", MODE),
}
_MODES = {mode.value: mode for mode in Mode} | {"soft-spread": Mode.SOFT_ANTI_AFFINITY}
_BOOLEANS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(
    ("false", "no", "off", "0"), False
)
# Other separators are matched too, so that ``holistic.rack`` is refused, not ignored.
_OURS = re.compile(rf"{PREFIX}($|[\s:._/=])")

RawHints = Mapping[str, str | Sequence[str]]
_T = TypeVar("_T")


@dataclass(frozen=True)
class Reference:
    """``same_as`` or ``different_from`` with server UUIDs, or ``in`` with names."""

    level: str
    key: str
    targets: tuple[str, ...]
    source: RuleSource = RuleSource.HINT

    def __str__(self) -> str:
        return hint_name(self.level, self.key)


@dataclass(frozen=True)
class Hints:
    """What one server asks for. An invalid key is left out, with an error."""

    rules: tuple[Rule, ...] = ()
    references: tuple[Reference, ...] = ()
    size: int | None = None
    errors: tuple[str, ...] = ()
    #: The token of a pattern's hold.
    hold: str | None = None
    #: The name of its partition.
    partition: str | None = None
    #: The server's own hints that mean nothing without a server group, by name.
    needing_a_group: tuple[str, ...] = field(default=(), compare=False)

    def check(self) -> None:
        if self.errors:
            raise InvalidHint(self.errors[0])

    def over(self, flavor: "Hints") -> "Hints":
        """Add a flavor's keys. Both sets of rules are kept, to be ranked later."""
        ours = {(each.level, each.key) for each in self.references}
        cancelled = {rule.level for rule in self.rules if rule.value is Mode.NONE}
        inherited = [
            each
            for each in flavor.references
            if (each.level, each.key) not in ours
            # A flavor's ``in`` is the operator's choice of hardware.
            and (each.level not in cancelled or each.key == IN)
        ]
        return Hints(
            rules=self.rules + flavor.rules,
            references=(*self.references, *inherited),
            size=self.size or flavor.size,
            errors=(*self.errors, *(f"Flavor: {error}" for error in flavor.errors)),
            hold=self.hold,
            partition=self.partition or flavor.partition,
            needing_a_group=self.needing_a_group,
        )


def is_ours(name: str) -> bool:
    folded = fold(name)
    return folded in _ALIASES or bool(_OURS.match(folded))


def with_prefix(name: str) -> str:
    """For places that take nothing but rules, where ``holistic:`` may be left out."""
    return name if is_ours(name) else f"{PREFIX}:{name}"


def not_of_a_group(parsed: Hints, besides: Collection[str] = ()) -> list[str]:
    """An error for each key that only one server can have, ``besides`` some keys."""
    names = [str(each) for each in parsed.references if each.key not in besides]
    others = {SIZE: parsed.size, PARTITION: parsed.partition}
    names += (hint_name(key) for key, value in others.items() if value)
    return [f"{name} is not a rule of a group." for name in names]


def of_server(stated: RawHints, extra_specs: RawHints, levels: Sequence[str]) -> Hints:
    return parse(stated, levels).over(parse(extra_specs, levels, RuleSource.FLAVOR))


def parse(
    raw: RawHints, levels: Sequence[str], source: RuleSource = RuleSource.HINT
) -> Hints:
    """Read the ``holistic:`` keys of hints or extra specs, and ignore the others."""
    names = [name for name in raw if is_ours(name)]
    if len(names) > MAX_ITEMS:
        return Hints(errors=(f"At most {MAX_ITEMS} {PREFIX}: keys are allowed.",))

    errors, hold = [], None
    typed: dict[tuple[str, str], list[str]] = {}
    for name in names:
        try:
            values = _values(name, raw[name])
            if source is RuleSource.HINT and _is_hold(name, levels):
                hold = _only(hint_name(HOLD), {value.strip() for value in values})
                continue
            if fold(name) == _FAILURE_DOMAIN_ALIAS:
                if not _boolean(name, values):
                    continue
                values = [Mode.ANTI_AFFINITY]
            typed.setdefault(level_and_key(name, levels), []).extend(values)
        except InvalidHint as error:
            errors.append(str(error))

    rules, references, size, partition = [], [], None, None
    for (level, key), values in typed.items():
        name = hint_name(level, key)
        try:
            if level == SIZE:
                size = _only(name, {_number(name, value) for value in values})
            elif key == PARTITION:
                partition = _only(name, set(map(partition_name, values)))
            elif key == MODE:
                mode = _only(name, {_mode(name, value) for value in values})
                rules.append(Rule(level, key, mode, source))
            elif key in (*NUMERIC_KEYS, PARTITIONS):
                most = MAX_PARTITIONS if key == PARTITIONS else MAX_NUMBER
                number = _only(name, {_number(name, each, most) for each in values})
                rules.append(Rule(level, key, number, source))
            else:
                targets = _targets(name, key, values)
                references.append(Reference(level, key, targets, source))
        except InvalidHint as error:
            errors.append(str(error))
    errors.extend(_contradictions(references))
    # ``none`` asks for nothing, and may be there to cancel a flavor's ``same_as``.
    of_group = [str(rule) for rule in rules if rule.value is not Mode.NONE]
    if size:
        of_group.append(hint_name(SIZE))
    if partition:
        of_group.append(hint_name(PARTITION))
    return Hints(
        rules=tuple(rules),
        references=tuple(references),
        size=size,
        errors=tuple(errors),
        hold=hold,
        partition=partition,
        needing_a_group=tuple(of_group),
    )


def partition_name(value: str) -> str:
    """The one spelling of a partition's name. Raises InvalidHint for a bad one."""
    name = fold(value).replace("_", "-")
    is_plain = value.isascii() and re.fullmatch(r"[a-z0-9][a-z0-9.-]*", name)
    if not is_plain or len(name) > MAX_PARTITION_NAME:
        raise InvalidHint(
            f"{hint_name(PARTITION)} takes up to {MAX_PARTITION_NAME} letters, digits, "
            f"dots and hyphens, with a letter or digit first, not {quote_input(value)}."
        )
    return str(int(name)) if name.isdigit() else name


def _is_hold(name: str, levels: Sequence[str]) -> bool:
    """Whether this is ``holistic:hold``, and the cloud has no level named hold."""
    return fold(name) == hint_name(HOLD) and HOLD not in map(fold, levels)


def _values(name: str, given: str | Sequence[str]) -> list[str]:
    values = [given] if isinstance(given, str) else list(given)
    if sum(len(value) + 1 for value in values) > MAX_LENGTH:
        raise InvalidHint(
            f"The value of {quote_input(name)} is too long: the limit is "
            f"{MAX_LENGTH} characters."
        )
    if not values or not all(value.strip() for value in values):
        raise InvalidHint(f"{quote_input(name)} needs a value.")
    return values


def level_and_key(name: str, levels: Sequence[str]) -> tuple[str, str]:
    """Raises InvalidHint, with the nearest valid name, if there is no such key."""
    known = {fold(level): level for level in levels}
    if fold(name) in _ALIASES:
        level, key = _ALIASES[fold(name)]
        if level not in known:
            raise InvalidHint(
                f"{fold(name)} needs the level {level}, which this cloud does not "
                f"have. Did you mean {hint_name(nearest(level, levels), key)}?"
            )
        return known[level], key

    match [fold(part) for part in name.split(":", 3)]:
        case [prefix, level] if prefix == PREFIX and level == SIZE:
            return SIZE, MODE
        case [prefix, level] if prefix == PREFIX and level in known:
            return known[level], MODE
        # After the levels, since a cloud may have a level of one of these names.
        case [prefix, key] if prefix == PREFIX and key in (PARTITION, PARTITIONS):
            return NO_LEVEL, key
        case [prefix, level, key] if (
            prefix == PREFIX and level in known and key in KEYS
        ):
            return known[level], key
    valid = [hint_name(key) for key in (SIZE, PARTITION, PARTITIONS)]
    valid += (hint_name(level, key) for level in levels for key in (MODE, *KEYS))
    raise InvalidHint(
        f"Unknown key {quote_input(name)}. Did you mean {nearest(name, valid)}?"
    )


def _only(name: str, values: set[_T]) -> _T:
    if len(values) > 1:
        raise InvalidHint(f"{name} is given contradictory values. Keep one.")
    return values.pop()


def _boolean(name: str, values: list[str]) -> bool:
    for value in values:
        if fold(value) not in _BOOLEANS:
            raise InvalidHint(
                f"{fold(name)} takes true or false, not {quote_input(value)}."
            )
    return _only(fold(name), {_BOOLEANS[fold(value)] for value in values})


def _mode(name: str, value: str) -> Mode:
    spelling = fold(value).replace("_", "-")
    if spelling not in _MODES:
        raise InvalidHint(
            f"Unknown value {quote_input(value)} for {name}. "
            f"Did you mean {nearest(value, _MODES)}?"
        )
    return _MODES[spelling]


def _number(name: str, value: str, most: int = MAX_NUMBER) -> int:
    digits = re.fullmatch(r"\+?0*([0-9]{1,9})", value.strip())
    if not digits or not 1 <= int(digits[1]) <= most:
        raise InvalidHint(
            f"{name} takes a whole number from 1 to {most}, not {quote_input(value)}."
        )
    return int(digits[1])


def _targets(name: str, key: str, values: list[str]) -> tuple[str, ...]:
    items = [item.strip() for value in values for item in value.split(",")]
    items = [item for item in items if item]
    if not 1 <= len(items) <= MAX_ITEMS:
        raise InvalidHint(f"{name} takes from 1 to {MAX_ITEMS} values.")
    if key != IN:
        items = [_server_uuid(name, item) for item in items]
    return tuple(dict.fromkeys(items))


def _server_uuid(name: str, value: str) -> str:
    try:
        return str(uuid.UUID(fold(value).replace("_", "")))
    except ValueError:
        raise InvalidHint(
            f"{name} takes server UUIDs, not {quote_input(value)}."
        ) from None


def _contradictions(references: Sequence[Reference]) -> Iterator[str]:
    for near in references:
        for far in references:
            if (
                (near.key, far.key) == (SAME_AS, DIFFERENT_FROM)
                and near.level in (far.level, "host")
                and set(near.targets) <= set(far.targets)
            ):
                yield f"{near} contradicts {far}: they name the same servers."
