"""A list of hosts with their domains, from wherever it came."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from nova_holistic.model import defaults
from nova_holistic.model.defaults import MOST_LEVELS
from nova_holistic.model.errors import ConfigurationError, InputError
from nova_holistic.model.hosts import RACK, ZONE
from nova_holistic.model.text import quoted
from nova_holistic.model.typos import fold

#: Leaves room in an aggregate's name for the level and more.
MOST_CHARACTERS = 190

_UNPRINTABLE = "has a line break or the like; is a quote left open?"
NAME_THE_ENCODING = (
    "save the file as CSV UTF-8, or name its code page, as in --encoding cp1252"
)
_ZONE_NAMES = (ZONE, "az", "availability_zone")
_REMARKS = (
    "note",
    "notes",
    "comment",
    "comments",
    "description",
    "remarks",
    "#",
    "no.",
)


class Entry(NamedTuple):
    host: str
    #: By level. A blank is left out.
    domains: Mapping[str, str]
    #: Whatever the listing's ``fault`` takes.
    place: Any


def key_of(heading: str) -> str:
    return "_".join(fold(heading).split())


@dataclass
class Listing:
    fault: Callable[[str, Any], InputError]
    #: The only levels to take, as the operator spells them; else all that are given.
    wanted: Sequence[str] = ()
    #: Whether the file is in a Windows code page that nobody has named.
    is_guessed: bool = False
    levels: list[str] = field(default_factory=list)
    #: Headings that are no level.
    ignored: set[str] = field(default_factory=set)
    #: The places of rows that give domains to no host.
    hostless: list[Any] = field(default_factory=list)
    #: Names that several devices share, each with a place where it does.
    namesakes: dict[str, Any] = field(default_factory=dict)
    #: By name in lower case.
    hosts: dict[str, Entry] = field(default_factory=dict)
    _spellings: dict[tuple[str, str], str] = field(default_factory=dict)

    def level(self, heading: str, place: Any) -> str | None:
        """The level that a column or key stands for, if any."""
        key = ZONE if key_of(heading) in _ZONE_NAMES else key_of(heading)
        level = {key_of(each): each for each in self.wanted}.get(key)
        if not self.wanted and key not in _REMARKS:
            level = ZONE if key == ZONE else "_".join(heading.lower().split())
        if level is None:
            self.ignored.add(heading)
            return None
        if level not in self.levels:
            self.levels.append(level)
            try:
                defaults.check_levels([each for each in self.levels if each != ZONE])
            except ConfigurationError as error:
                raise self.fault(
                    f"{error} Name the levels with --levels.", place
                ) from None
            if len(self.levels) > MOST_LEVELS:
                raise self.fault(f"there can be {MOST_LEVELS} levels at most", place)
        return level

    def add(self, entry: Entry) -> None:
        """A host may be listed again, if nothing is contradicted."""
        if not entry.host.isprintable():
            raise self.fault(f"{quoted(entry.host)} {_UNPRINTABLE}", entry.place)
        earlier = self.hosts.get(entry.host.lower(), entry)
        for level, domain in entry.domains.items():
            if objection := self._objection(level, domain):
                raise self.fault(
                    f"the {level} {quoted(domain)} {objection}", entry.place
                )
            if (other := earlier.domains.get(level, domain)) != domain:
                raise self.fault(
                    f"{quoted(entry.host)} has the {level} {quoted(domain)} here, "
                    f"but {quoted(other)} above",
                    entry.place,
                )
        domains = {**earlier.domains, **entry.domains}
        self.hosts[entry.host.lower()] = earlier._replace(domains=domains)

    def _objection(self, level: str, domain: str) -> str | None:
        folded = unicodedata.normalize("NFC", domain).lower()
        spelling = self._spellings.setdefault((level, folded), domain)
        if spelling != domain:
            return f"is {quoted(spelling)} above; spell them alike, or rename one"
        if self.is_guessed and not (domain.isprintable() or domain.isascii()):
            return f"is not Western text; {NAME_THE_ENCODING}"
        if not domain.isprintable():
            return _UNPRINTABLE
        if "," in domain:
            return "has a comma, which Nova would read as two values"
        if level == ZONE and ":" in domain:
            return "has a colon, which Nova does not allow"
        if len(domain) > MOST_CHARACTERS:
            return f"is longer than {MOST_CHARACTERS} characters"
        return None

    def check_complete(self) -> None:
        if missing := [level for level in self.wanted if level not in self.levels]:
            raise self.fault(f"it gives no {missing[0]}", None)
        if not self.hosts:
            raise self.fault("it lists no host", None)
        if not any(entry.domains for entry in self.hosts.values()):
            raise self.fault("it gives no host a domain, such as a rack", None)


def from_names(pattern: str, hosts: Sequence[str], wanted: Sequence[str]) -> Listing:
    """Named groups are levels. A lone group without a name is the rack."""
    listing = Listing(lambda cause, _: InputError(f"--from-name: {cause}"), wanted)
    try:
        expression = re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        raise listing.fault(str(error), None) from None
    groups = dict(expression.groupindex)
    if not groups and expression.groups == 1:
        groups = {wanted[0] if len(wanted) == 1 else RACK: 1}
    if not groups:
        raise listing.fault(
            "name a group for each level, as in (?P<rack>r[0-9]+)", None
        )
    levels = {number: listing.level(name, None) for name, number in groups.items()}
    for host in hosts:
        if match := expression.search(host):
            domains = {lv: match[n] for n, lv in levels.items() if lv and match[n]}
            listing.add(Entry(host, domains, None))
    if not listing.hosts:
        raise listing.fault("it matches no host's name", None)
    listing.check_complete()
    return listing
