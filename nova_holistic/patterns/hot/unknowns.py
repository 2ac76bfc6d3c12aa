"""Values that are not known until the stack is created, and the limit on work."""

from dataclasses import dataclass
from typing import Any

from nova_holistic.files.documents import KeyPath
from nova_holistic.files.values import Invalid

_CHARACTERS_PER_STEP = 32


@dataclass(frozen=True)
class Unknown:
    """It takes a value's place, so that the values around it can still be read."""

    reason: str


@dataclass(frozen=True)
class Mistake(Unknown):
    """A value that Heat would fail on. It is an error if placement needs it."""

    key_path: KeyPath


#: ``get_param`` gives an empty text for a path that the parameter does not have.
EMPTY = Unknown("it is empty")


class NotKnown(Exception):
    """Placement needs a value that is unknown."""

    def __init__(self, reason: str, key_path: KeyPath) -> None:
        self.reason, self.key_path = reason, key_path

    @classmethod
    def of(cls, unknown: Unknown, key_path: KeyPath) -> "NotKnown | Invalid":
        if isinstance(unknown, Mistake):
            return Invalid(unknown.reason, *unknown.key_path)
        return cls(str(Invalid(unknown.reason, *key_path)), key_path)


class Budget:
    """Counts the work of reading. A few functions can ask for gigabytes."""

    def __init__(self, steps: int) -> None:
        self._most = self._left = steps

    def renew(self) -> None:
        self._left = self._most

    def spend(self, steps: int, key_path: KeyPath) -> None:
        self._left -= steps
        if self._left < 0:
            cause = f"it takes more than the limit of {self._most:,} steps to read"
            raise Invalid(cause, *key_path)

    def spend_on_text(self, characters: int, key_path: KeyPath) -> None:
        self.spend(1 + characters // _CHARACTERS_PER_STEP, key_path)

    def scan(self, value: Any, key_path: KeyPath) -> Unknown | None:
        """Pay for a value at its full size. Return an unknown part, if it has one."""
        found, waiting = None, [value]
        while waiting:
            each = waiting.pop()
            self.spend_on_text(len(each) if type(each) is str else 0, key_path)
            if type(each) is dict:
                waiting += (*each, *each.values())
            elif type(each) is list:
                waiting += each
            elif isinstance(each, Unknown) and not isinstance(found, Mistake):
                found = each
        return found
