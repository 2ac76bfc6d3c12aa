"""Loading constraint and cost plugins by name."""

import functools
import math
from collections.abc import Iterable, Sequence
from importlib import metadata
from typing import NamedTuple, TypeVar

import stevedore

from nova_holistic.model.errors import ConfigurationError
from nova_holistic.model.plugins import ConstraintFamily, Cost, Plugin
from nova_holistic.model.settings import ESSENTIAL_CONSTRAINTS, Settings

_Plugin = TypeVar("_Plugin", bound=Plugin)


class WeightedCost(NamedTuple):
    plugin: Cost
    multiplier: float = 1.0


def load_constraints(settings: Settings) -> Sequence[ConstraintFamily]:
    names = (*ESSENTIAL_CONSTRAINTS, *settings.constraints)
    if settings.max_racks_per_project and "project_rack_limit" not in names:
        raise ConfigurationError(
            "max_racks_per_project needs project_rack_limit among the constraints."
        )
    # The base is abstract, but it is only compared with, never called.
    return _load("constraint", names, ConstraintFamily, settings)  # type: ignore[type-abstract]


def load_costs(settings: Settings) -> Sequence[WeightedCost]:
    names = list(dict.fromkeys(settings.costs))
    if "policies" not in names:
        # Loaded policies always apply. Their warnings rank just below wishes.
        names.insert(names.index("wishes") + 1 if "wishes" in names else 0, "policies")
    plugins = _load("cost", names, Cost, settings)
    for name, multiplier in settings.cost_multipliers.items():
        if name not in names:
            raise ConfigurationError.unknown("cost in cost_multipliers", name, names)
        if not 0 < multiplier < math.inf:
            raise ConfigurationError(f"The multiplier of {name!r} must be above zero.")
    return [
        WeightedCost(plugin, settings.cost_multipliers.get(name, 1.0))
        for name, plugin in zip(names, plugins, strict=True)
    ]


def _load(
    what: str, names: Iterable[str], base: type[_Plugin], settings: Settings
) -> list[_Plugin]:
    namespace = f"nova_holistic.{what}s"
    plugins = []
    for name in dict.fromkeys(names):
        plugin = load_class(what, namespace, name)
        if not (isinstance(plugin, type) and issubclass(plugin, base)):
            raise ConfigurationError(f"The {what} {name!r} is not a {base.__name__}.")
        plugins.append(plugin(settings))
    return plugins


def load_class(what: str, namespace: str, name: str) -> object:
    """The object behind an entry point, or an error that lists the choices."""
    if name not in _names(namespace):
        # It may have been installed since.
        _names.cache_clear()
        if name not in _names(namespace):
            raise ConfigurationError.unknown(what, name, _names(namespace))
    try:
        return stevedore.DriverManager(namespace, name).driver
    except Exception as error:
        raise ConfigurationError(f"Cannot load the {what} {name!r}: {error}") from error


@functools.cache
def _names(namespace: str) -> set[str]:
    """The entry points of a namespace. Cached, since this reads every package."""
    return metadata.entry_points(group=namespace).names
