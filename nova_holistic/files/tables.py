"""Rows of text under a header, and reading them from CSV."""

import csv
import io
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from bs4.dammit import UnicodeDammit

from nova_holistic.files.source import Source

#: The header must be within so many rows of the top.
HEADER_ROWS = 50

#: Tried in turn, if there is no byte-order mark. A few names cannot tell one Windows
#: code page from another: statistical detectors misread many Western lists, and some in
#: UTF-8. Latin-1 takes any byte, so that remarks in another code page do no harm.
_ENCODINGS = ["utf-8", "windows-1252", "iso-8859-1"]
_DELIMITERS = ",;\t|"
_COMMENT = re.compile(r"#+\s")
_ERROR = re.compile(r"#(N/A|NV|NAME\?|[A-Z/0]+!)")
#: Put after the text, where a quote that is left open takes it in.
_END = "\0"

#: How much a row looks like the header; 0 for not at all.
Likeness = Callable[[Sequence[str]], int]


class Row(NamedTuple):
    #: A line's number, or words for a workbook's row.
    place: int | str
    cells: Sequence[str]
    #: Its columns in which a spreadsheet has put a date, an error or a bare formula.
    garbled: Sequence[int] = ()


class Table(NamedTuple):
    header: Row
    #: None is blank, a comment, or the header again.
    rows: Sequence[Row]


def tidy(text: str) -> str:
    return text.replace("\N{NO-BREAK SPACE}", " ").strip()


def decode(source: Source) -> tuple[str, bool]:
    """A spreadsheet's CSV as text, and whether its code page is only a guess."""
    read = UnicodeDammit(source.data, user_encodings=_ENCODINGS)
    text = source.checked(read.unicode_markup or "")
    return text, read.original_encoding in _ENCODINGS[1:]


def read_csv(source: Source, text: str, likeness: Likeness) -> list[Table]:
    """The delimiter is the one that gives the best header."""
    lines = partial(_lines, source, text.removeprefix("\N{BYTE ORDER MARK}"))

    def merit(delimiter: str) -> tuple[int, int]:
        top = itertools.islice(lines(delimiter, strict=False), HEADER_ROWS)
        return max((_merit(row, likeness) for row in top), default=(0, 0))

    if not merit(delimiter := max(_DELIMITERS, key=merit))[0]:
        return []
    return list(tables_in(lines(delimiter, strict=True), likeness))


def tables_in(rows: Iterable[Row], likeness: Likeness) -> Iterator[Table]:
    """One, if there is a header."""
    rows = (r for r in rows if any(r.cells) and not _COMMENT.match(r.cells[0]))
    top = list(itertools.islice(rows, HEADER_ROWS))
    header = max(top, key=lambda row: _merit(row, likeness), default=None)
    if header and likeness(header.cells):
        body = itertools.chain(top[top.index(header) + 1 :], rows)
        yield Table(header, [row for row in body if row.cells != header.cells])


def _merit(row: Row, likeness: Likeness) -> tuple[int, int]:
    return likeness(row.cells), sum(map(bool, row.cells))


def _lines(source: Source, text: str, delimiter: str, strict: bool) -> Iterator[Row]:
    lines = itertools.chain(io.StringIO(text + "\n", newline=None), [_END])
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if cells == [_END]:
                return
            if cells and cells[-1].endswith(_END):
                raise csv.Error("the file ends inside a value")
            cells = list(map(tidy, cells))
            yield Row(
                line, cells, [n for n, c in enumerate(cells) if _ERROR.fullmatch(c)]
            )
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise source.fault(f"{error}; is a quote left open?", line) from None
