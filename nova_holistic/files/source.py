"""Reads a file within a size limit, decodes it, and builds errors that name it."""

from functools import cached_property
from pathlib import Path

import webencodings

from nova_holistic.model.errors import InputError
from nova_holistic.model.text import quoted

SAVE_AS_UTF8 = "save the file as UTF-8, and check its accents"


def line_at(data: bytes, offset: int) -> int:
    return 1 + max(data.count(end, 0, offset) for end in (b"\n", b"\r"))


class Source:
    def __init__(
        self, path: Path, megabytes: int, data: bytes | None = None, name: str = ""
    ) -> None:
        """If ``data`` is given, no file is read, and ``name`` names its origin."""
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
        """Decode UTF-8, or UTF-16 with a byte-order mark. A bad byte is an error."""
        try:
            text, _ = webencodings.decode(self.data, "utf-8", errors="strict")
        except UnicodeDecodeError as error:
            raise self._bad_byte(error, error.encoding) from None
        return self.checked(text)

    def decode(self, encoding: str) -> str:
        """Decode the data with an encoding that the user has named."""
        try:
            text = self.data.decode(encoding)
        except UnicodeDecodeError as error:
            raise self._bad_byte(error, encoding) from None
        except (LookupError, ValueError):
            raise InputError(f"no encoding is named {quoted(encoding)}") from None
        return self.checked(text)

    def _bad_byte(self, error: UnicodeDecodeError, encoding: str) -> InputError:
        cause = f"a byte is not valid {encoding}; {SAVE_AS_UTF8}"
        return self.fault(cause, line_at(error.object, error.start))

    def checked(self, text: str) -> str:
        if (at := text.find("\0")) >= 0:
            cause = f"it is not text, or has a NUL character; {SAVE_AS_UTF8}"
            raise self.fault(cause, text.count("\n", 0, at) + 1)
        return text

    def fault(self, cause: str, place: int | str | None = None) -> InputError:
        """Build an error. ``place`` is a line number, or a workbook's sheet and row."""
        if isinstance(place, int):
            place = f"line {place}"
        return InputError(f"{self.name}{f', {place}' if place else ''}: {cause}")
