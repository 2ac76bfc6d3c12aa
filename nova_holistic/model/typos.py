"""Reading what people type, and quoting it back safely."""

import difflib
from collections.abc import Iterable

ECHO_LENGTH = 40


def fold(text: str) -> str:
    """Normalise letter case, surrounding spaces, and ``-`` for ``_``."""
    return text.strip().lower().replace("-", "_")


def quote_input(text: str) -> str:
    """Quote a user's text, shortened, with anything but plain characters escaped."""
    shown = ""
    for character in text:
        plain = character.isascii() and (character.isalnum() or character in " :_-.,=")
        escaped = character if plain else f"\\u{ord(character):04x}"
        if len(shown) + len(escaped) > ECHO_LENGTH:
            return f"'{shown}...'"
        shown += escaped
    return f"'{shown}'"


def nearest(text: str, choices: Iterable[str]) -> str:
    by_folded = {fold(choice): choice for choice in choices}
    # Matching is quadratic, and no valid spelling is long.
    typed = fold(text[: 2 * ECHO_LENGTH])
    return by_folded[difflib.get_close_matches(typed, by_folded, n=1, cutoff=0)[0]]
