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
#: Appended to the text. If it ends up inside a value, a quote was left open.
_END = "\0"

#: Scores how much a row looks like the header. 0 means not at all.
HeaderScore = Callable[[Sequence[str]], int]


class TextRow(NamedTuple):
    #: A line number, or a description of a workbook's sheet and row.
    place: int | str
    cells: Sequence[str]
    #: The columns that hold a date, an error or a formula without a result.
    non_text: Sequence[int] = ()


class TextTable(NamedTuple):
    header: TextRow
    #: Blank rows, comments and repeats of the header are left out.
    rows: Sequence[TextRow]


def tidy(text: str) -> str:
    return text.replace("\N{NO-BREAK SPACE}", " ").strip()


def decode(source: Source) -> tuple[str, bool]:
    """Return the text of a CSV file, and whether its code page was only guessed."""
    read = UnicodeDammit(source.data, user_encodings=_ENCODINGS)
    text = source.checked(read.unicode_markup or "")
    return text, read.original_encoding in _ENCODINGS[1:]


def read_csv(source: Source, text: str, header_score: HeaderScore) -> list[TextTable]:
    """Read the table with the delimiter that gives the most likely header."""
    lines = partial(_lines, source, text.removeprefix("\N{BYTE ORDER MARK}"))

    def rank(delimiter: str) -> tuple[int, int]:
        top = itertools.islice(lines(delimiter, strict=False), HEADER_ROWS)
        return max((_rank(row, header_score) for row in top), default=(0, 0))

    if not rank(delimiter := max(_DELIMITERS, key=rank))[0]:
        return []
    return list(tables_in(lines(delimiter, strict=True), header_score))


def tables_in(
    rows: Iterable[TextRow], header_score: HeaderScore
) -> Iterator[TextTable]:
    """Yield one table if the rows contain a header, and otherwise nothing."""
    rows = (r for r in rows if any(r.cells) and not _COMMENT.match(r.cells[0]))
    top = list(itertools.islice(rows, HEADER_ROWS))
    header = max(top, key=lambda row: _rank(row, header_score), default=None)
    if header and header_score(header.cells):
        body = itertools.chain(top[top.index(header) + 1 :], rows)
        yield TextTable(header, [row for row in body if row.cells != header.cells])


def _rank(row: TextRow, header_score: HeaderScore) -> tuple[int, int]:
    return header_score(row.cells), sum(map(bool, row.cells))


def _lines(
    source: Source, text: str, delimiter: str, strict: bool
) -> Iterator[TextRow]:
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
            yield TextRow(
                line, cells, [n for n, c in enumerate(cells) if _ERROR.fullmatch(c)]
            )
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise source.fault(f"{error}; is a quote left open?", line) from None
