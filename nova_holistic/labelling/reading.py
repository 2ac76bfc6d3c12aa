"""Host lists in CSV, xlsx and YAML, and the exports of NetBox and Ansible."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from nova_holistic.files import tables, values, workbooks
from nova_holistic.files.documents import Document, KeyPath
from nova_holistic.files.source import Source
from nova_holistic.files.tables import TextRow, TextTable
from nova_holistic.labelling import ansible, netbox
from nova_holistic.labelling.host_list import HostEntry, HostList, key_of
from nova_holistic.model.hosts import RACK
from nova_holistic.model.text import quoted

MOST_MEGABYTES = 32

#: The headings that may name the host column, in order of preference.
_HOST_KEYS = ("host", "hostname", "host_name", "hosts", "name")
#: These headings tell the real header from a title, or from a row whose role is "host".
_USUAL_KEYS = {RACK, "zone", "az", "row", "power", "site", "status", "role"}
_WHOLE = re.compile(r"([0-9]+)(?:[.,]0+)?")
_FRACTION = re.compile(r"[0-9]+[.,][0-9]+")
_LIKE_YAML = re.compile(r"(?m)^\s*(- |[\[{]|\S+:\s*$)")

#: An entry, with its site and location if it comes from NetBox.
Record = tuple[HostEntry, str | None]


def read(path: Path, wanted: Sequence[str] = (), encoding: str = "") -> HostList:
    """``encoding`` is that of a CSV file, if the operator names it."""
    source = Source(path, MOST_MEGABYTES)
    if not source.data.strip():
        raise source.fault("it is empty")
    host_list = HostList(source.fault, wanted)
    if workbooks.is_workbook(source):
        found = workbooks.read(source, _header_score)
    elif path.suffix.lower() in (".yaml", ".yml", ".json"):
        return _from_document(source, wanted)
    else:
        if encoding:
            text = source.decode(encoding)
        else:
            text, host_list.is_guessed = tables.decode(source)
        found = tables.read_csv(source, text, _header_score)
        # A line of an inventory, such as name=a,host, can pass for a header.
        has_header = any("=" not in "".join(each.header.cells) for each in found)
        if not has_header and ansible.is_ini_inventory(text):
            raise source.fault(ansible.USE_THE_LISTING)
        if not found and _LIKE_YAML.search(text[:4096]):
            return _from_document(source, wanted)
    if not found:
        rows = tables.HEADER_ROWS
        raise source.fault(f"none of its first {rows} rows has a host column")
    # Skip a sheet such as "Name, Phone" if another sheet looks more like hosts.
    found = [t for t in found if _header_score(t.header.cells) > 1] or found
    _add(
        host_list, [record for table in found for record in _records(host_list, table)]
    )
    return host_list


def _header_score(cells: Sequence[str]) -> int:
    keys = {key_of(cell) for cell in cells if cell}
    ranks = (rank for rank, key in enumerate(reversed(_HOST_KEYS), 1) if key in keys)
    if len(keys) < 2 or not (rank := max(ranks, default=0)):
        return 0
    return rank + len(_HOST_KEYS) * len(keys & _USUAL_KEYS)


def _host_key(headings: Collection[str]) -> str | None:
    keys = {key_of(heading): heading for heading in headings}
    return next((keys[key] for key in _HOST_KEYS if key in keys), None)


def _records(host_list: HostList, table: TextTable) -> Iterator[Record]:
    header = table.header
    named = Counter(key_of(cell) for cell in header.cells if cell)
    headings = {cell: nth for nth, cell in enumerate(header.cells) if cell}
    host_key, levels = _levels(host_list, headings, header.place)
    for heading in (host_key, *levels):
        if named[key_of(heading)] > 1:
            raise host_list.fault(
                f"two columns are headed {quoted(heading)}", header.place
            )

    def column(heading: str) -> list[str]:
        nth = headings[heading]
        return [row.cells[nth] if nth < len(row.cells) else "" for row in table.rows]

    domains = {level: _whole_numbers(column(h)) for h, level in levels.items()}
    is_netbox = netbox.is_export(headings)
    around = [column(h) for h in headings if key_of(h) in netbox.SITE_KEYS]
    used = {headings[heading] for heading in (host_key, *levels)}
    for nth, (row, host) in enumerate(zip(table.rows, column(host_key), strict=True)):
        given = {level: cells[nth] for level, cells in domains.items() if cells[nth]}
        if host.startswith("#") and headings[host_key] not in row.non_text:
            continue
        if host:
            _check_row(host_list, row, header, used)
            site = "/".join(filter(None, (cells[nth] for cells in around)))
            yield HostEntry(host, given, row.place), site if is_netbox else None
        elif given and not is_netbox:
            host_list.rows_without_host.append(row.place)


def _check_row(
    host_list: HostList, row: TextRow, header: TextRow, used: set[int]
) -> None:
    if any(row.cells[len(header.cells) :]):
        raise host_list.fault(
            "it has more values than the header has columns", row.place
        )
    for nth in used.intersection(row.non_text):
        raise host_list.fault(
            f"{quoted(header.cells[nth])} holds the date, error or formula "
            f"{quoted(row.cells[nth])}; enter it as text",
            row.place,
        )


def _whole_numbers(cells: list[str]) -> list[str]:
    """Turn 1.0 into 1, unless the column also has a name such as 1.1."""
    if any(_FRACTION.fullmatch(c) and not _WHOLE.fullmatch(c) for c in cells):
        return cells
    return [match[1] if (match := _WHOLE.fullmatch(c)) else c for c in cells]


def _levels(
    host_list: HostList, headings: Collection[str], place: Any
) -> tuple[str, dict[str, str]]:
    """Return the host column's heading, and the level of each column to read."""
    if not (host_key := _host_key(headings)):
        raise host_list.fault("host is missing", place)
    others = [heading for heading in headings if heading != host_key]
    if netbox.is_export(headings) and not host_list.wanted:
        host_list.ignored.update(h for h in others if key_of(h) != RACK)
        others = [heading for heading in others if key_of(heading) == RACK]
    levels = {h: level for h in others if (level := host_list.level(h, place))}
    for level, count in Counter(levels.values()).items():
        if count > 1:
            raise host_list.fault(f"the {level} is given twice", place)
    return host_key, levels


def _add(host_list: HostList, records: Sequence[Record]) -> None:
    for entry, site in records:
        if site is None:
            host_list.add(entry)
    netbox.add(
        host_list, [(entry, site) for entry, site in records if site is not None]
    )
    host_list.check_complete()


def _from_document(source: Source, wanted: Sequence[str]) -> HostList:
    document = Document(source)
    host_list = HostList(
        lambda cause, key_path: document.fault(key_path or (), cause), wanted
    )
    root, key_path = document.root, tuple[str | int]()
    if ansible.is_listing(root):
        if document.is_json:
            # A Document does not tell the number 1.1 from the text "1.1".
            root = json.loads(source.data, parse_int=str)
        ansible.add(host_list, root)
        return host_list
    if ansible.is_yaml_inventory(root):
        raise host_list.fault(ansible.USE_THE_LISTING, ())
    if isinstance(root, dict) and (root.get("next") or root.get("previous")):
        raise host_list.fault(
            "it is only one page of NetBox's devices; export them all", ()
        )
    for key in ("hosts", "results"):
        if isinstance(root, dict) and key in root:
            root, key_path = root[key], (key,)
            break
    items: list[tuple[KeyPath, dict[str, Any], Any]]
    if isinstance(root, list):
        items = [((*key_path, nth), {}, item) for nth, item in enumerate(root)]
    elif isinstance(root, dict):
        items = [
            ((*key_path, name), {"host": name}, item or {})
            for name, item in root.items()
        ]
    else:
        raise host_list.fault("expected a list of hosts", key_path)
    records = []
    for place, named, item in items:
        if not isinstance(item, dict):
            raise host_list.fault(
                "expected a mapping, as in {host: h1, rack: r1}", place
            )
        records.append(_record(host_list, named | item, place))
    _add(host_list, [record for record in records if record[0].host])
    return host_list


def _record(host_list: HostList, item: dict[str, Any], place: KeyPath) -> Record:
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
            raise host_list.fault(str(error.under(key)), (*place, key)) from None

    host_key, levels = _levels(host_list, item, place)
    if not (cell(host_key) or is_netbox):
        raise host_list.fault("host is missing", place)
    domains = {level: cell(key) for key, level in levels.items() if cell(key)}
    around = (cell(key) for key in netbox.SITE_KEYS if is_netbox and key in item)
    site = "/".join(filter(None, around)) if is_netbox else None
    return HostEntry(cell(host_key), domains, place), site
