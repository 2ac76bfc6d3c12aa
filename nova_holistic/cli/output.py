"""Printing tables, JSON and CSV, and writing files.

Tenants choose the names that are printed, so control characters are always escaped.
"""

import csv
import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nova_holistic.model.errors import InputError
from nova_holistic.model.text import cell, plain

if TYPE_CHECKING:
    from nova_holistic.snapshot.cloud import Omission

#: The most rows that a table shows. JSON and CSV have them all.
MAX_ROWS = 50


def warn(message: str) -> None:
    print(f"nova-holistic: warning: {plain(message)}", file=sys.stderr)


def print_json(value: object) -> None:
    print(json.dumps(value))


def left_out_key(left_out: Sequence["Omission"]) -> dict[str, Any]:
    """What to add to a command's JSON. It is empty if nothing was left out."""
    entries = [{"what": each.what, "message": each.message} for each in left_out]
    return {"left_out": entries} if entries else {}


def print_summary(summary: str, left_out: Sequence["Omission"]) -> None:
    """Print a command's last line, which never stands bare if something is left out."""
    if left_out:
        print("Left out")
        for each in left_out:
            print(plain(f"  {each.what}: {each.message}"))
        summary += f" Left out: {len(left_out):,}."
        print()
    print(summary)


def warn_left_out(left_out: Sequence["Omission"]) -> None:
    """For a format that has no place for it, such as CSV."""
    for each in left_out:
        warn(f"left out: {each.message}")


def print_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerows(map(cell, row) for row in (header, *rows))


def print_table(
    title: str, header: Sequence[str], rows: Sequence[Sequence[object]]
) -> None:
    from rich import box
    from rich.table import Column, Table
    from rich.text import Text

    columns = (Column(Text(plain(each)), overflow="fold") for each in header)
    table = Table(*columns, box=box.SIMPLE_HEAD)
    for row in rows[:MAX_ROWS]:
        table.add_row(*(Text(plain(str(each))) for each in row))
    show(Text(plain(title), "bold"))
    show(table)
    if len(rows) > MAX_ROWS:
        print(f"  ... and {len(rows) - MAX_ROWS:,} more; -f json has them all.\n")


def show(drawing: Any) -> None:
    from rich.console import Console

    Console(markup=False, emoji=False, highlight=False).print(drawing)


def tracked(
    work: Iterator[Any], total: int, title: str = "Reading hosts"
) -> Iterator[Any]:
    """Yield the items, with a progress bar if standard error is a terminal."""
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    quiet = not console.is_terminal
    yield from track(work, title, total, console=console, transient=True, disable=quiet)


def write(path: Path, text: str) -> None:
    """Write through a temporary file, so that a failure leaves the old file whole."""
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        if path.exists() and not path.is_file():
            path.write_text(text, "utf-8")
            return
        try:
            draft.touch(target.stat().st_mode & 0o777 if target.exists() else 0o666)
            draft.write_text(text, "utf-8")
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
