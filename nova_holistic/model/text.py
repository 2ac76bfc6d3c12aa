"""Showing names and other untrusted text safely in terminals, CSV and messages."""

import re
from collections.abc import Iterable


def plain(text: str) -> str:
    """Escape control characters, which a terminal would act on."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def cell(value: object) -> object:
    """Escape a CSV value. A spreadsheet would run text that starts like a formula."""
    if not isinstance(value, str):
        return value
    text = plain(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def quoted(value: object) -> str:
    """Quote a value for a message, cut to 60 characters."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def natural_key(name: str) -> list[tuple[int, str]]:
    """A key that sorts r2 before r10."""
    parts = re.split(r"([0-9]+)", name)
    return [(len(part) if nth % 2 else 0, part) for nth, part in enumerate(parts)]


def without_secrets(url: str) -> str:
    """A URL without its password, and without its query, which may hold a token."""
    return re.sub(r"(?<=//)[^/]*@", "", url).partition("?")[0]


def some(names: Iterable[str], most: int = 10) -> str:
    """The first names, joined with commas, and a count of the rest."""
    names = list(names)
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
