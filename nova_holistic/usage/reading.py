"""Opening a source of measured use, and discarding its impossible readings."""

from collections.abc import Mapping
from typing import Any

from nova_holistic.model.errors import ConfigurationError
from nova_holistic.model.usage import UsageSettings, UsageSource
from nova_holistic.solver.registry import load_class

#: No server uses more, and such numbers would break the solver.
_LARGEST = 1e9


def open_source(
    settings: UsageSettings, session: Any, endpoint_filter: Mapping[str, Any]
) -> UsageSource:
    found = load_class("usage source", "nova_holistic.usage", settings.source)
    if not (isinstance(found, type) and issubclass(found, UsageSource)):
        raise ConfigurationError(f"{settings.source!r} is not a UsageSource.")
    source = found(settings.url, settings.max_age, session)
    source.endpoint_filter = endpoint_filter
    return source


def read(source: UsageSource, meter: str) -> Mapping[str, float]:
    """A reading that cannot be true, such as NaN, counts as missing."""
    return {
        s: value for s, value in source.read(meter).items() if 0 <= value < _LARGEST
    }
