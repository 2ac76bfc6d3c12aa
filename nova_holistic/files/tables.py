"""CSV and xlsx as rows of text under a header."""

import csv
import io
import itertools
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from nova_holistic.files.source import Source
from nova_holistic.model.errors import InputError
from nova_holistic.model.text import quoted

#: The header must be within so many rows of the top.
HEADER_ROWS = 50
MOST_CELLS = 5_000_000
MOST_UNPACKED_MEGABYTES = 64

_DELIMITERS = ",;\t|"
_MERGED = re.compile(rb"mergeCell\s[^>]*?ref=[\"']([^\"']*)")

IsHeader = Callable[[Sequence[str]], bool]


class Row(NamedTuple):
    #: A line's number, or words for a workbook's row.
    place: int | str
    cells: Sequence[str]
    #: Its columns that a spreadsheet holds as a date, or as an error.
    garbled: Sequence[int] = ()


class Table(NamedTuple):
    header: Row
    #: None is blank, a comment, or the header again.
    rows: Sequence[Row]


def is_workbook(source: Source) -> bool:
    if source.data.startswith(b"\xd0\xcf\x11\xe0"):
        raise source.fault("it is an old or encrypted workbook; save it as xlsx or CSV")
    return source.data.startswith(b"PK\x03\x04")


def read_csv(source: Source, is_header: IsHeader) -> list[Table]:
    """The delimiter is the one under which a header is found, with most columns."""

    def columns(delimiter: str) -> int:
        top = itertools.islice(_lines(source, delimiter, strict=False), HEADER_ROWS)
        return max((len(row.cells) for row in top if is_header(row.cells)), default=0)

    if not columns(delimiter := max(_DELIMITERS, key=columns)):
        return []
    return list(_tables(_lines(source, delimiter, strict=True), is_header))


def _lines(source: Source, delimiter: str, strict: bool) -> Iterator[Row]:
    text = io.StringIO(source.text, newline=None)
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            yield Row(line, [each.strip() for each in cells])
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise source.fault(f"{error}; is a quote left open?", line) from None


def read_workbook(source: Source, is_header: IsHeader) -> list[Table]:
    """A table for each visible sheet that has a header."""
    import openpyxl

    try:
        _check_size(source)
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(source.data), data_only=True)
    except InputError:
        raise
    except Exception as error:
        raise source.fault(f"it is no xlsx workbook: {quoted(error)}") from None
    sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    return [t for sheet in sheets for t in _tables(_rows(source, sheet), is_header)]


def _check_size(source: Source) -> None:
    from openpyxl.worksheet.cell_range import CellRange

    with zipfile.ZipFile(io.BytesIO(source.data)) as archive:
        limit = MOST_UNPACKED_MEGABYTES
        if sum(each.file_size for each in archive.infolist()) > limit * 2**20:
            raise source.fault(f"unpacked, it is larger than the limit of {limit} MiB")
        # The library makes an object for each cell of a merged range.
        ranges = (
            r for n in archive.namelist() for r in _MERGED.findall(archive.read(n))
        )
        sizes = (CellRange(each.decode()).size for each in ranges)
        if sum(size["rows"] * size["columns"] for size in sizes) > MOST_CELLS / 10:
            raise source.fault(f"it merges more than {MOST_CELLS // 10:,} cells")


def _rows(source: Source, sheet: Any) -> Iterator[Row]:
    if sheet.max_row * sheet.max_column > MOST_CELLS:
        raise source.fault(f"it spans more than {MOST_CELLS:,} cells", sheet.title)
    # A rack is often one cell, merged down over its hosts.
    merged = {
        (row, area.min_col): sheet.cell(area.min_row, area.min_col)
        for area in sheet.merged_cells.ranges
        for row in range(area.min_row, area.max_row + 1)
    }
    for number, row in enumerate(sheet.iter_rows(), 1):
        cells = [merged.get((number, nth), each) for nth, each in enumerate(row, 1)]
        garbled = [nth for nth, c in enumerate(cells) if c.data_type in ("d", "e")]
        place = f"sheet {quoted(sheet.title)}, row {number}"
        yield Row(place, list(map(_shown, cells)), garbled)


def _shown(cell: Any) -> str:
    value = cell.value
    if type(value) is float and value.is_integer():
        value = int(value)
    if type(value) is int and not cell.number_format.strip("0"):
        return str(value).zfill(len(cell.number_format))
    return "" if value is None else str(value).strip()


def _tables(rows: Iterable[Row], is_header: IsHeader) -> Iterator[Table]:
    rows = iter(rows)
    top = list(itertools.islice(rows, HEADER_ROWS))
    # A title such as "Hosts" is a header too, but one of fewer columns.
    headers = [
        (sum(map(bool, r.cells)), -n) for n, r in enumerate(top) if is_header(r.cells)
    ]
    if headers:
        nth = -max(headers)[1]
        header = top[nth]
        body = (
            row
            for row in itertools.chain(top[nth + 1 :], rows)
            if any(row.cells)
            and not row.cells[0].startswith("#")
            and row.cells != header.cells
        )
        yield Table(header, list(body))
