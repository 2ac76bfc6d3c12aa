"""A file's bytes and text, and complaints about it."""

import json
from functools import cached_property
from pathlib import Path

from nova_holistic.model.errors import InputError


class Source:
    def __init__(
        self, path: Path, megabytes: int, data: bytes | None = None, name: str = ""
    ) -> None:
        """Given ``data``, it reads nothing, and ``name`` says where that came from."""
        self.path = path
        self.name = name or str(path)
        limit = megabytes * 2**20
        if data is None:
            try:
                with path.open("rb") as file:
                    data = file.read(limit + 1)
            except OSError as error:
                raise self.fault(f"cannot read it: {error.strerror}") from None
        self.data = data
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
        return InputError(f"{self.name}{f', {place}' if place else ''}: {cause}")
