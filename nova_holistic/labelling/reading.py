"""Host lists in CSV, xlsx and YAML, and NetBox's exports of devices."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from nova_holistic.files import tables, values
from nova_holistic.files.documents import Document, Trail
from nova_holistic.files.source import Source
from nova_holistic.files.tables import Row, Table
from nova_holistic.labelling.listing import Entry, Listing, key_of
from nova_holistic.model.text import quoted

MOST_MEGABYTES = 32

#: Best first.
_HOST_KEYS = ("host", "hostname", "host_name", "hosts", "name")
_RACK = "rack"
#: In NetBox a rack's name is unique only within these.
_SURROUNDINGS = ("site", "location")
_NETBOX_KEYS = {"manufacturer", "device_type", "role", "device_role", "status"}
_WHOLE = re.compile(r"([0-9]+)(?:[.,]0+)?")
_FRACTION = re.compile(r"[0-9]+[.,][0-9]+")


def read(path: Path, wanted: Sequence[str] = ()) -> Listing:
    source = Source(path, MOST_MEGABYTES)
    if tables.is_workbook(source):
        found = tables.read_workbook(source, _is_header)
    elif path.suffix.lower() in (".yaml", ".yml", ".json"):
        return _from_document(Document(source), wanted)
    else:
        found = tables.read_csv(source, _is_header)
        if not found and re.search(r"(?m)^\s*(- |[\[{]|\S+:\s*$)", source.text[:4096]):
            return _from_document(Document(source), wanted)
    if not found:
        raise source.fault(
            f"none of its first {tables.HEADER_ROWS} rows has a host column"
        )
    listing = Listing(source.fault, wanted)
    _add(listing, [record for table in found for record in _records(listing, table)])
    return listing


def _is_header(cells: Sequence[str]) -> bool:
    keys = {key_of(cell) for cell in cells if cell}
    return len(keys) > 1 and not keys.isdisjoint(_HOST_KEYS)


def _host_key(headings: Mapping[str, Any]) -> str | None:
    keys = {key_of(heading): heading for heading in headings}
    return next((keys[key] for key in _HOST_KEYS if key in keys), None)


def _is_netbox(headings: Mapping[str, Any]) -> bool:
    keys = set(map(key_of, headings))
    return {"name", _RACK} <= keys and "host" not in keys and bool(keys & _NETBOX_KEYS)


def _records(listing: Listing, table: Table) -> Iterator[tuple[Entry, str]]:
    header = table.header
    named = Counter(key_of(cell) for cell in header.cells if cell)
    headings = {cell: nth for nth, cell in enumerate(header.cells) if cell}
    host_key, levels = _levels(listing, headings, header.place)
    for heading in (host_key, *levels):
        if named[key_of(heading)] > 1:
            raise listing.fault(
                f"two columns are headed {quoted(heading)}", header.place
            )

    def column(heading: str) -> list[str]:
        nth = headings[heading]
        return [row.cells[nth] if nth < len(row.cells) else "" for row in table.rows]

    domains = {level: _whole_numbers(column(h)) for h, level in levels.items()}
    around = [
        column(h)
        for h in headings
        if key_of(h) in _SURROUNDINGS and _is_netbox(headings)
    ]
    used = {headings[heading] for heading in (host_key, *levels)}
    for nth, (row, host) in enumerate(zip(table.rows, column(host_key), strict=True)):
        given = {level: cells[nth] for level, cells in domains.items() if cells[nth]}
        if host:
            _check_row(listing, row, header, used)
            yield (
                Entry(host, given, row.place),
                "/".join(filter(None, (c[nth] for c in around))),
            )
        elif given and not _is_netbox(headings):
            listing.hostless.append(row.place)


def _check_row(listing: Listing, row: Row, header: Row, used: set[int]) -> None:
    if any(row.cells[len(header.cells) :]):
        raise listing.fault("it has more values than the header has columns", row.place)
    for nth in used.intersection(row.garbled):
        raise listing.fault(
            f"{quoted(header.cells[nth])} holds the date or error "
            f"{quoted(row.cells[nth])}; format the column as text, and type it again",
            row.place,
        )


def _whole_numbers(cells: list[str]) -> list[str]:
    """A spreadsheet may write 0 as 0.0. Beside 1.1, though, 1.0 is a name."""
    if any(_FRACTION.fullmatch(c) and not _WHOLE.fullmatch(c) for c in cells):
        return cells
    return [match[1] if (match := _WHOLE.fullmatch(c)) else c for c in cells]


def _levels(
    listing: Listing, headings: Mapping[str, Any], place: Any
) -> tuple[str, dict[str, str]]:
    """The heading of the hosts, and the level of each other one that counts."""
    if not (host_key := _host_key(headings)):
        raise listing.fault("host is missing", place)
    others = [heading for heading in headings if heading != host_key]
    if _is_netbox(headings) and not listing.wanted:
        others = [heading for heading in others if key_of(heading) == _RACK]
    levels = {h: level for h in others if (level := listing.level(h, place))}
    for level, count in Counter(levels.values()).items():
        if count > 1:
            raise listing.fault(f"the {level} is given twice", place)
    return host_key, levels


def _add(listing: Listing, records: Sequence[tuple[Entry, str]]) -> None:
    """Each entry comes with its NetBox site, which tells racks of one name apart."""
    sites = defaultdict(set)
    for entry, site in records:
        sites[entry.domains.get(_RACK)].add(site)
    for entry, site in records:
        if site and (rack := entry.domains.get(_RACK)) and len(sites[rack]) > 1:
            rack = f"{site.replace(',', '')}/{rack}"
            entry = entry._replace(domains={**entry.domains, _RACK: rack})
        listing.add(entry)
    listing.check_complete()


def _from_document(document: Document, wanted: Sequence[str]) -> Listing:
    listing = Listing(lambda cause, trail: document.fault(trail or (), cause), wanted)
    root, trail = document.root, tuple[str | int]()
    for key in ("hosts", "results"):
        if isinstance(root, dict) and key in root:
            root, trail = root[key], (key,)
            break
    items: list[tuple[Trail, dict[str, Any], Any]]
    if isinstance(root, list):
        items = [((*trail, nth), {}, item) for nth, item in enumerate(root)]
    elif isinstance(root, dict):
        items = [
            ((*trail, name), {"host": name}, item or {}) for name, item in root.items()
        ]
    else:
        raise listing.fault("expected a list of hosts", trail)
    records = []
    for place, named, item in items:
        if not isinstance(item, dict):
            raise listing.fault("expected a mapping, as in {host: h1, rack: r1}", place)
        records.append(_record(listing, named | item, place))
    _add(listing, [record for record in records if record[0].host])
    return listing


def _record(listing: Listing, item: dict[str, Any], place: Trail) -> tuple[Entry, str]:
    if "resources" in item or "topology" in item:
        # A host of a cloud file.
        topology = item.get("topology")
        topology = topology if isinstance(topology, dict) else {}
        item = {**topology, "host": item.get("host") or item.get("name")}
    is_netbox = _is_netbox(item)

    def cell(key: str) -> str:
        value = item[key]
        if is_netbox and isinstance(value, dict):
            value = value.get("name")
        try:
            return "" if value in (None, "") else values.text(value)
        except values.Invalid as error:
            raise listing.fault(str(error.under(key)), (*place, key)) from None

    host_key, levels = _levels(listing, item, place)
    if not (cell(host_key) or is_netbox):
        raise listing.fault("host is missing", place)
    domains = {level: cell(key) for key, level in levels.items() if cell(key)}
    around = (cell(key) for key in _SURROUNDINGS if is_netbox and key in item)
    return Entry(cell(host_key), domains, place), "/".join(filter(None, around))
