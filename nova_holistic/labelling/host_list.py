"""A list of hosts with their domains, read from a file or from the hosts' names."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from nova_holistic.model import option_parsing
from nova_holistic.model.errors import ConfigurationError, InputError
from nova_holistic.model.hosts import RACK, ZONE
from nova_holistic.model.option_parsing import MAX_LEVELS
from nova_holistic.model.text import quoted
from nova_holistic.model.typos import fold

#: The longest domain name. An aggregate's name must also hold the level.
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


class HostEntry(NamedTuple):
    host: str
    #: The domain at each level. Blank cells are left out.
    domains: Mapping[str, str]
    #: Where the entry is in the file, in the form that the list's ``fault`` takes.
    place: Any


def key_of(heading: str) -> str:
    return "_".join(fold(heading).split())


def _level_key(heading: str) -> str:
    return ZONE if key_of(heading) in _ZONE_NAMES else key_of(heading)


@dataclass
class HostList:
    fault: Callable[[str, Any], InputError]
    #: The levels to read, as the operator spells them. Empty means all.
    wanted: Sequence[str] = ()
    #: Whether the file's Windows code page was guessed.
    is_guessed: bool = False
    levels: list[str] = field(default_factory=list)
    #: Headings that were not taken as levels.
    ignored: set[str] = field(default_factory=set)
    #: The places of rows that have domains but no host.
    rows_without_host: list[Any] = field(default_factory=list)
    #: Names that several NetBox devices share, each with one place in the file.
    duplicate_names: dict[str, Any] = field(default_factory=dict)
    #: The entries, by host name in lower case.
    hosts: dict[str, HostEntry] = field(default_factory=dict)
    _spellings: dict[tuple[str, str], str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.wanted = [ZONE if _level_key(x) == ZONE else x for x in self.wanted]

    def level(self, heading: str, place: Any) -> str | None:
        """Return the level that a column or key stands for, or None."""
        key = _level_key(heading)
        level = {key_of(each): each for each in self.wanted}.get(key)
        if not self.wanted and key not in _REMARKS:
            level = ZONE if key == ZONE else "_".join(heading.lower().split())
        if level is None:
            self.ignored.add(heading)
            return None
        if level not in self.levels:
            self.levels.append(level)
            try:
                option_parsing.check_levels(
                    [each for each in self.levels if each != ZONE]
                )
            except ConfigurationError as error:
                raise self.fault(
                    f"{error} Name the levels with --levels.", place
                ) from None
            if len(self.levels) > MAX_LEVELS:
                raise self.fault(f"there can be {MAX_LEVELS} levels at most", place)
        return level

    def add(self, entry: HostEntry) -> None:
        """Add a host. It may be listed twice if the two entries do not conflict."""
        if not entry.host.isprintable():
            raise self.fault(f"{quoted(entry.host)} {_UNPRINTABLE}", entry.place)
        earlier = self.hosts.get(entry.host.lower(), entry)
        for level, domain in entry.domains.items():
            if cause := self._domain_error(level, domain):
                raise self.fault(f"the {level} {quoted(domain)} {cause}", entry.place)
            if (other := earlier.domains.get(level, domain)) != domain:
                raise self.fault(
                    f"{quoted(entry.host)} has the {level} {quoted(domain)} here, "
                    f"but {quoted(other)} above",
                    entry.place,
                )
        domains = {**earlier.domains, **entry.domains}
        self.hosts[entry.host.lower()] = earlier._replace(domains=domains)

    def _domain_error(self, level: str, domain: str) -> str | None:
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


def from_names(pattern: str, hosts: Sequence[str], wanted: Sequence[str]) -> HostList:
    """Read domains from host names. A single unnamed regex group is the rack."""
    host_list = HostList(lambda cause, _: InputError(f"--from-name: {cause}"), wanted)
    try:
        expression = re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        raise host_list.fault(str(error), None) from None
    groups = dict(expression.groupindex)
    if not groups and expression.groups == 1:
        groups = {wanted[0] if len(wanted) == 1 else RACK: 1}
    if not groups:
        raise host_list.fault(
            "name a group for each level, as in (?P<rack>r[0-9]+)", None
        )
    levels = {number: host_list.level(name, None) for name, number in groups.items()}
    for host in hosts:
        if match := expression.search(host):
            domains = {lv: match[n] for n, lv in levels.items() if lv and match[n]}
            host_list.add(HostEntry(host, domains, None))
    if not host_list.hosts:
        raise host_list.fault("it matches no host's name", None)
    host_list.check_complete()
    return host_list
