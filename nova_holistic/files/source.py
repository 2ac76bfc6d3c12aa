"""A file's bytes and text, and complaints about it."""

import json
from functools import cached_property
from pathlib import Path

from nova_holistic.model.errors import InputError


class Source:
    def __init__(self, path: Path, megabytes: int) -> None:
        self.path = path
        limit = megabytes * 2**20
        try:
            with path.open("rb") as file:
                self.data = file.read(limit + 1)
        except OSError as error:
            raise self.fault(f"cannot read it: {error.strerror}") from None
        if len(self.data) > limit:
            raise self.fault(f"it is larger than the limit of {megabytes} MiB")

    @cached_property
    def text(self) -> str:
        try:
            text = self.data.decode(json.detect_encoding(self.data))
        except UnicodeError:
            # What Excel calls CSV, in the West.
            text = self.data.decode("cp1252", "replace")
        if "\0" in text:
            raise self.fault("it is not text; save it as UTF-8")
        return text

    def fault(self, cause: str, place: int | str | None = None) -> InputError:
        """``place`` is a line's number, or words for a place in a workbook."""
        if isinstance(place, int):
            place = f"line {place}"
        return InputError(f"{self.path}{f', {place}' if place else ''}: {cause}")
