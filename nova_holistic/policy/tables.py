"""The tables that describe the cloud."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction

from nova_holistic.model.facts import CPU, MEMORY, METERS, Facts, Key, ServerProfile
from nova_holistic.model.hosts import BASIC, HOST, ZONE, Host
from nova_holistic.policy.algebra import Quantity
from nova_holistic.policy.program import Need, PolicyTable, Values
from nova_holistic.policy.syntax import EVERYONE, Number, PolicyScope, Term, exact

_UNITS = {MEMORY: "MB", CPU: "vCPU"}

#: Rough numbers of rows, by which joins are ordered.
_HOSTS = 10_000
_SERVERS = 100_000
_SERVERS_BY = {
    Key.ID: 1,
    Key.HOST: 10,
    Key.GROUP: 10,
    Key.USER: 1000,
    Key.PROJECT: 1000,
    Key.IMAGE: 5000,
}


@dataclass(eq=False, kw_only=True)
class CloudTable(PolicyTable):
    always_needs: Need = Need.NOTHING
    #: What is needed only if a rule reads that column.
    column_needs: Mapping[int, Need] = field(default_factory=dict)
    #: The column that names a meter.
    meter: int | None = None

    def needs(self, terms: Mapping[int, Term | None]) -> Need:
        """The costly facts that a rule needs if it reads these columns."""
        needs = self.always_needs
        for column in terms:
            needs |= self.column_needs.get(column, Need.NOTHING)
        if self.meter is not None:
            asked = terms.get(self.meter)
            for meter in [asked] if isinstance(asked, str) else METERS:
                needs |= Need[meter.upper()]
        if self is INVENTORIES and terms.get(1) not in BASIC:
            needs |= Need.INVENTORIES
        return needs

    def size(self, known: Iterable[int]) -> float:
        """About how many rows must be read, given the values of some columns."""
        raise NotImplementedError

    def is_scan(self, known: Iterable[int]) -> bool:
        """Whether all rows must be read, even with the values of these columns."""
        return self.size(known) == self.size(())


@dataclass(eq=False, kw_only=True)
class ServerTable(CloudTable):
    """Rows for each server, on each host where it may be."""

    rows: Callable[[ServerProfile, str, Facts], Iterable[Values]]
    keys: Mapping[Key, int]
    depends_on_placement: bool = True
    scope: PolicyScope = EVERYONE

    def key(self, known: Iterable[int]) -> Key | None:
        return next((key for key in Key if self.keys.get(key) in set(known)), None)

    def size(self, known: Iterable[int]) -> float:
        return _SERVERS_BY[key] if (key := self.key(known)) else _SERVERS


@dataclass(eq=False, kw_only=True)
class HostTable(CloudTable):
    """Rows for each host, which is their first column."""

    rows: Callable[[Host, Facts], Iterable[Values]]

    def size(self, known: Iterable[int]) -> float:
        if 0 in known:
            return 1
        return 40 if self is DOMAINS and {1, 2} <= set(known) else _HOSTS


@dataclass(eq=False, kw_only=True)
class UsageTable(CloudTable):
    """A row for each host and meter, which are its first two columns."""

    row: Callable[[str, str, Quantity], Values]
    depends_on_placement: bool = True
    meter: int | None = 1

    def size(self, known: Iterable[int]) -> float:
        return _SERVERS_BY[Key.HOST] if 0 in known else _SERVERS

    def is_scan(self, known: Iterable[int]) -> bool:
        return {0, 1}.isdisjoint(known)


@dataclass(eq=False, kw_only=True)
class ListTable(CloudTable):
    #: Its second argument is the value of the first column, if that is known.
    rows: Callable[[Facts, str | None], Iterable[Values]]

    def size(self, known: Iterable[int]) -> float:
        return 1 if 0 in known else 100


def usage(server: ServerProfile, meter: str) -> Number:
    """A server's reading or, if it has none, all that its flavor allows."""
    reading = server.reading(meter)
    if reading is None:
        return sum(server.resources.get(name, 0) for name in METERS[meter])
    if meter == CPU:
        return exact(Fraction(round(reading * 100), 100))
    return round(reading)


def _zone(host: Host | None) -> str:
    return host.labels.get(ZONE, "") if host else ""


def _servers(server: ServerProfile, host: str, facts: Facts) -> Iterator[Values]:
    owner = (server.project, server.user)
    origin = (server.image, server.flavor)
    zone = _zone(facts.host(host))
    yield server.id, server.name, host, server.status, *owner, *origin, zone, host


def _host(host: Host, facts: Facts) -> Iterator[Values]:
    memory = facts.totals(host.name).get("MEMORY_MB", 0)
    yield host.name, host.name, "compute", _zone(host), memory


def _statistics(host: str, meter: str, used: Quantity) -> Values:
    return host, meter, used, 1, 0, "", "", used, used, 0, "", "", used, _UNITS[meter]


DOMAINS = HostTable(
    name="holistic:domains",
    columns=("host", "level", "domain"),
    rows=lambda host, _: [
        (host.name, *label) for label in {**host.labels, HOST: host.name}.items()
    ],
)

SERVER_USAGE = ServerTable(
    name="holistic:server_usage",
    columns=("server", "host", "meter", "amount"),
    rows=lambda s, host, _: [(s.id, host, meter, usage(s, meter)) for meter in METERS],
    keys={Key.ID: 0, Key.HOST: 1},
    meter=2,
)

INVENTORIES = HostTable(
    name="holistic:inventories",
    columns=("host", "resource_class", "total"),
    rows=lambda h, facts: [(h.name, *x) for x in facts.totals(h.name).items()],
)

_TABLES = (
    ServerTable(
        name="nova:servers",
        columns=(
            *("id", "name", "host_id", "status", "tenant_id", "user_id"),
            *("image_id", "flavor_id", "zone", "host_name"),
        ),
        rows=_servers,
        keys={Key.ID: 0, Key.HOST: 2, Key.PROJECT: 4, Key.USER: 5, Key.IMAGE: 6},
        column_needs={1: Need.NAME, 7: Need.FLAVOR},
    ),
    ServerTable(
        name="holistic:allocations",
        columns=("server", "host", "resource_class", "amount"),
        rows=lambda s, host, _: [(s.id, host, *each) for each in s.resources.items()],
        keys={Key.ID: 0, Key.HOST: 1},
        always_needs=Need.RESOURCES,
    ),
    ServerTable(
        name="holistic:members",
        columns=("group", "server"),
        rows=lambda s, *_: [(s.group, s.id)] if s.group else [],
        keys={Key.GROUP: 0, Key.ID: 1},
        always_needs=Need.GROUP,
    ),
    ServerTable(
        name="holistic:projects",
        columns=("id",),
        rows=lambda s, *_: [(s.project,)],
        keys={Key.PROJECT: 0},
    ),
    SERVER_USAGE,
    HostTable(
        name="holistic:hosts", columns=("host",), rows=lambda host, _: [(host.name,)]
    ),
    HostTable(
        name="nova:host",
        columns=("id", "name", "service", "zone", "memory_capacity"),
        rows=_host,
    ),
    HostTable(
        name="nova:hosts",
        columns=("host_name", "service", "zone"),
        rows=lambda host, _: [(host.name, "compute", _zone(host))],
    ),
    DOMAINS,
    HostTable(
        name="holistic:aggregates",
        columns=("host", "name"),
        rows=lambda h, facts: [(h.name, name) for name in facts.aggregates(h.name)],
    ),
    HostTable(
        name="holistic:properties",
        columns=("host", "key", "value"),
        rows=lambda host, _: [
            (host.name, key, value)
            for key, values in host.properties.items()
            for value in sorted(values)
        ],
    ),
    INVENTORIES,
    UsageTable(
        name="holistic:host_usage",
        columns=("host", "meter", "amount"),
        measured=frozenset({2}),
        row=lambda *values: values,
    ),
    UsageTable(
        name="ceilometer:statistics",
        columns=(
            *("resource_id", "meter_name", "avg", "count", "duration"),
            *("duration_start", "duration_end", "max", "min", "period"),
            *("period_start", "period_end", "sum", "unit"),
        ),
        measured=frozenset({2, 7, 8, 12}),
        row=_statistics,
    ),
    ListTable(
        name="nova:flavors",
        columns=("id", "name", "vcpus", "ram", "disk"),
        rows=lambda facts, _: [(each.name, *each[:4]) for each in facts.flavors()],
    ),
    ListTable(
        name="holistic:extra_specs",
        columns=("flavor", "key", "value"),
        rows=lambda facts, _: [
            (each.name, *spec)
            for each in facts.flavors()
            for spec in each.extra_specs.items()
        ],
    ),
    ListTable(
        name="holistic:groups",
        columns=("id", "name", "policy", "project"),
        rows=lambda facts, group: map(tuple, facts.groups(group)),
    ),
)

CLOUD_TABLES: Mapping[str, CloudTable] = {table.name: table for table in _TABLES}
