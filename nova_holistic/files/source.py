"""A file's bytes and text, and complaints about it."""

from functools import cached_property
from pathlib import Path

import charset_normalizer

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
        encodings = ["utf_8", "utf_16", "cp1252"]
        match = charset_normalizer.from_bytes(
            self.data, cp_isolation=encodings, threshold=1, preemptive_behaviour=False
        ).best()
        if match is None or "\0" in str(match):
            raise self.fault("it is not text; save it as UTF-8")
        return str(match)

    def fault(self, cause: str, place: int | str | None = None) -> InputError:
        """``place`` is a line's number, or words for a place in a workbook."""
        if isinstance(place, int):
            place = f"line {place}"
        return InputError(f"{self.path}{f', {place}' if place else ''}: {cause}")
