"""How slow work says what it is doing."""

from collections.abc import Callable

#: Takes a sentence on the step that begins now. It may be called very often.
Progress = Callable[[str], None]


def silent(step: str) -> None:
    """The Progress that shows nothing."""
