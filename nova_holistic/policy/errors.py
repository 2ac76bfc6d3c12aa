"""Where in a file a policy is wrong."""

from collections.abc import Callable
from typing import NamedTuple

from nova_holistic.model.errors import InputError


class PolicyError(InputError):
    """The message gives the file, the line and the column."""


class DatalogText(NamedTuple):
    """A piece of Datalog: a whole file, or one rule of a YAML file."""

    file: str
    #: Maps an offset in the piece to a line and a column of the file.
    locate: Callable[[int], tuple[int, int]]


class Position(NamedTuple):
    origin: DatalogText
    offset: int

    def __str__(self) -> str:
        line, column = self.origin.locate(self.offset)
        return f"{self.origin.file}, line {line}, column {column}"

    def fault(self, cause: str) -> PolicyError:
        return PolicyError(f"{self}: {cause}")


def line_and_column(text: str, offset: int) -> tuple[int, int]:
    return text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)
