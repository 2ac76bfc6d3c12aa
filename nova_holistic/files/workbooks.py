"""Reading tables from xlsx."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

from nova_holistic.files.source import Source
from nova_holistic.files.tables import HeaderScore, TextRow, TextTable, tables_in, tidy
from nova_holistic.model.errors import InputError
from nova_holistic.model.text import quoted

MOST_CELLS = 5_000_000
MOST_MERGED = 500_000
MOST_UNPACKED_MEGABYTES = 64

_MERGED = re.compile(rb"mergeCell\s[^>]*?ref=[\"']([^\"']*)")
_FORMULA, _NUMBER, _GARBLED = "f", "n", ("d", "e", "f")


def is_workbook(source: Source) -> bool:
    if source.data.startswith(b"\xd0\xcf\x11\xe0"):
        raise source.fault("it is an old or encrypted workbook; save it as xlsx or CSV")
    return source.data.startswith(b"PK\x03\x04")


def read(source: Source, header_score: HeaderScore) -> list[TextTable]:
    """Return a table for each visible sheet that has a header."""
    try:
        _check_size(source)
        sheets = _load(source, results=False)
        if any(c.data_type == _FORMULA for s in sheets for c in _cells(s).values()):
            for sheet, results in zip(sheets, _load(source, results=True), strict=True):
                # If no result was saved with a formula, keep the formula.
                _cells(sheet).update(
                    (at, cell)
                    for at, cell in _cells(results).items()
                    if cell.value is not None or cell.data_type != _NUMBER
                )
    except InputError:
        raise
    except Exception as error:
        raise source.fault(f"it is no xlsx workbook: {quoted(error)}") from None
    return [
        t for sheet in sheets for t in tables_in(_rows(source, sheet), header_score)
    ]


def _load(source: Source, results: bool) -> list[Any]:
    import openpyxl

    with warnings.catch_warnings(action="ignore"):
        book = openpyxl.load_workbook(io.BytesIO(source.data), data_only=results)
    return [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]


def _cells(sheet: Any) -> dict[tuple[int, int], Any]:
    """Use a private attribute, since the public API creates a cell for each gap."""
    cells: dict[tuple[int, int], Any] = sheet._cells
    return cells


def _check_size(source: Source) -> None:
    from openpyxl.worksheet.cell_range import CellRange

    with zipfile.ZipFile(io.BytesIO(source.data)) as archive:
        limit = MOST_UNPACKED_MEGABYTES
        if sum(each.file_size for each in archive.infolist()) > limit * 2**20:
            raise source.fault(f"unpacked, it is larger than the limit of {limit} MiB")
        # The library makes an object for each cell of a merged range.
        parts = map(archive.read, archive.namelist())
        sizes = (CellRange(r.decode()).size for p in parts for r in _MERGED.findall(p))
        if sum(size["rows"] * size["columns"] for size in sizes) > MOST_MERGED:
            raise source.fault(f"it merges more than {MOST_MERGED:,} cells")


def _rows(source: Source, sheet: Any) -> Iterator[TextRow]:
    cells = {at: cell for at, cell in _cells(sheet).items() if cell.value is not None}
    # A rack is often one cell, merged down over its hosts.
    for area in sheet.merged_cells.ranges:
        if first := cells.get((area.min_row, area.min_col)):
            cells |= dict.fromkeys(area.left, first)
    numbers = sorted({row for row, _ in cells})
    columns = sorted({column for _, column in cells})
    if len(numbers) * len(columns) > MOST_CELLS:
        raise source.fault(f"it spans more than {MOST_CELLS:,} cells", sheet.title)
    for number in numbers:
        row = [cells.get((number, column)) for column in columns]
        non_text = [nth for nth, c in enumerate(row) if c and c.data_type in _GARBLED]
        place = f"sheet {quoted(sheet.title)}, row {number}"
        yield TextRow(place, [_shown(cell) if cell else "" for cell in row], non_text)


def _shown(cell: Any) -> str:
    value = cell.value
    if type(value) is float and value.is_integer():
        value = int(value)
    if type(value) is int and not cell.number_format.strip("0"):
        return str(value).zfill(len(cell.number_format))
    return tidy(str(value))
