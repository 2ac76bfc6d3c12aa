"""The public interface for plugins. Other modules may change between releases."""

from nova_holistic.model.errors import ConfigurationError
from nova_holistic.model.hosts import Host
from nova_holistic.model.layout import Amount, Layout, Placement, Slot
from nova_holistic.model.plan import Cause
from nova_holistic.model.plugins import Constraint, Cost, Model, Row
from nova_holistic.model.usage import UsageError, UsageSource

__all__ = [
    "Amount",
    "Cause",
    "ConfigurationError",
    "Constraint",
    "Cost",
    "Host",
    "Layout",
    "Model",
    "Placement",
    "Row",
    "Slot",
    "UsageError",
    "UsageSource",
]
