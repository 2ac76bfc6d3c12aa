"""Errors that the operator or the tenant can correct."""

from collections.abc import Iterable


class ConfigurationError(Exception):
    """The operator's settings cannot work. The message is for the operator."""

    @classmethod
    def unknown(
        cls, what: str, name: str, choices: Iterable[str]
    ) -> "ConfigurationError":
        valid = ", ".join(sorted(choices))
        return cls(f"Unknown {what} {name!r}. Valid choices: {valid}.")


class InvalidHint(Exception):
    """A hint or extra spec cannot be honoured. The message is safe for tenants."""


class InputError(Exception):
    """What a command was given cannot be used. The message says why."""
