"""Host lists in CSV, xlsx and YAML, and NetBox's exports of devices."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from nova_holistic.files import tables, values, workbooks
from nova_holistic.files.documents import Document, Trail
from nova_holistic.files.source import Source
from nova_holistic.files.tables import Row, Table
from nova_holistic.labelling import netbox
from nova_holistic.labelling.listing import Entry, Listing, key_of
from nova_holistic.model.hosts import RACK
from nova_holistic.model.text import quoted

MOST_MEGABYTES = 32

#: Best first.
_HOST_KEYS = ("host", "hostname", "host_name", "hosts", "name")
#: They tell the header from a title, or from a row whose role is "host".
_USUAL_KEYS = {RACK, "zone", "az", "row", "power", "site", "status", "role"}
_WHOLE = re.compile(r"([0-9]+)(?:[.,]0+)?")
_FRACTION = re.compile(r"[0-9]+[.,][0-9]+")
_LIKE_YAML = re.compile(r"(?m)^\s*(- |[\[{]|\S+:\s*$)")

#: An entry, with its surroundings if it is one of NetBox's.
Record = tuple[Entry, str | None]


def read(path: Path, wanted: Sequence[str] = (), encoding: str = "") -> Listing:
    """``encoding`` is that of a CSV file, if the operator names it."""
    source = Source(path, MOST_MEGABYTES)
    if not source.data.strip():
        raise source.fault("it is empty")
    listing = Listing(source.fault, wanted)
    if workbooks.is_workbook(source):
        found = workbooks.read(source, _likeness)
    elif path.suffix.lower() in (".yaml", ".yml", ".json"):
        return _from_document(Document(source), wanted)
    else:
        if encoding:
            text = source.decode(encoding)
        else:
            text, listing.is_guessed = tables.decode(source)
        found = tables.read_csv(source, text, _likeness)
        if not found and _LIKE_YAML.search(text[:4096]):
            return _from_document(Document(source), wanted)
    if not found:
        rows = tables.HEADER_ROWS
        raise source.fault(f"none of its first {rows} rows has a host column")
    # A sheet headed Name and Phone is no list of hosts, if another sheet is.
    found = [t for t in found if _likeness(t.header.cells) > 1] or found
    _add(listing, [record for table in found for record in _records(listing, table)])
    return listing


def _likeness(cells: Sequence[str]) -> int:
    keys = {key_of(cell) for cell in cells if cell}
    ranks = (rank for rank, key in enumerate(reversed(_HOST_KEYS), 1) if key in keys)
    if len(keys) < 2 or not (rank := max(ranks, default=0)):
        return 0
    return rank + len(_HOST_KEYS) * len(keys & _USUAL_KEYS)


def _host_key(headings: Collection[str]) -> str | None:
    keys = {key_of(heading): heading for heading in headings}
    return next((keys[key] for key in _HOST_KEYS if key in keys), None)


def _records(listing: Listing, table: Table) -> Iterator[Record]:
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
    is_netbox = netbox.is_export(headings)
    around = [column(h) for h in headings if key_of(h) in netbox.SURROUNDINGS]
    used = {headings[heading] for heading in (host_key, *levels)}
    for nth, (row, host) in enumerate(zip(table.rows, column(host_key), strict=True)):
        given = {level: cells[nth] for level, cells in domains.items() if cells[nth]}
        if host.startswith("#") and headings[host_key] not in row.garbled:
            continue
        if host:
            _check_row(listing, row, header, used)
            site = "/".join(filter(None, (cells[nth] for cells in around)))
            yield Entry(host, given, row.place), site if is_netbox else None
        elif given and not is_netbox:
            listing.hostless.append(row.place)


def _check_row(listing: Listing, row: Row, header: Row, used: set[int]) -> None:
    if any(row.cells[len(header.cells) :]):
        raise listing.fault("it has more values than the header has columns", row.place)
    for nth in used.intersection(row.garbled):
        raise listing.fault(
            f"{quoted(header.cells[nth])} holds the date, error or formula "
            f"{quoted(row.cells[nth])}; enter it as text",
            row.place,
        )


def _whole_numbers(cells: list[str]) -> list[str]:
    """A spreadsheet may write 0 as 0.0. Beside 1.1, though, 1.0 is a name."""
    if any(_FRACTION.fullmatch(c) and not _WHOLE.fullmatch(c) for c in cells):
        return cells
    return [match[1] if (match := _WHOLE.fullmatch(c)) else c for c in cells]


def _levels(
    listing: Listing, headings: Collection[str], place: Any
) -> tuple[str, dict[str, str]]:
    """The heading of the hosts, and the level of each other one that counts."""
    if not (host_key := _host_key(headings)):
        raise listing.fault("host is missing", place)
    others = [heading for heading in headings if heading != host_key]
    if netbox.is_export(headings) and not listing.wanted:
        listing.ignored.update(h for h in others if key_of(h) != RACK)
        others = [heading for heading in others if key_of(heading) == RACK]
    levels = {h: level for h in others if (level := listing.level(h, place))}
    for level, count in Counter(levels.values()).items():
        if count > 1:
            raise listing.fault(f"the {level} is given twice", place)
    return host_key, levels


def _add(listing: Listing, records: Sequence[Record]) -> None:
    for entry, site in records:
        if site is None:
            listing.add(entry)
    netbox.add(listing, [(entry, site) for entry, site in records if site is not None])
    listing.check_complete()


def _from_document(document: Document, wanted: Sequence[str]) -> Listing:
    listing = Listing(lambda cause, trail: document.fault(trail or (), cause), wanted)
    root, trail = document.root, tuple[str | int]()
    if isinstance(root, dict) and (root.get("next") or root.get("previous")):
        raise listing.fault(
            "it is only one page of NetBox's devices; export them all", ()
        )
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


def _record(listing: Listing, item: dict[str, Any], place: Trail) -> Record:
    if "resources" in item or "topology" in item:
        # A host of a cloud file.
        topology = item.get("topology")
        topology = topology if isinstance(topology, dict) else {}
        item = {**topology, "host": item.get("host") or item.get("name")}
    is_netbox = netbox.is_export(item)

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
    around = (cell(key) for key in netbox.SURROUNDINGS if is_netbox and key in item)
    site = "/".join(filter(None, around)) if is_netbox else None
    return Entry(cell(host_key), domains, place), site
