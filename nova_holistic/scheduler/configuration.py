"""Where nova.conf becomes plain values."""

import uuid
from dataclasses import dataclass, replace
from pathlib import Path

from oslo_config import cfg

from nova_holistic.model import defaults
from nova_holistic.model.errors import ConfigurationError
from nova_holistic.model.settings import Settings
from nova_holistic.model.usage import UsageSettings


@dataclass(frozen=True)
class Configuration:
    settings: Settings
    batch_window: float
    reschedule_wait: float
    shortlist_threshold: int
    index_refresh_interval: float
    policy_paths: tuple[Path, ...]
    policy_url: str | None
    policy_poll_interval: float
    usage: UsageSettings
    usage_refresh_interval: float
    hold_seconds: int
    hold_check_interval: int
    volume_secret: str | None


def read(conf: cfg.ConfigOpts) -> Configuration:
    options = conf.holistic
    settings = Settings(
        topology_levels=_names(options.topology_levels),
        constraints=_names(options.constraints),
        costs=_names(options.costs),
        cost_multipliers={
            name: _multiplier(name, text)
            for name, text in options.cost_multipliers.items()
        },
        solver=options.solver,
        time_limit=options.time_limit,
        max_size=options.max_size,
        max_racks_per_project=options.max_racks_per_project,
        project_rack_level=options.project_rack_level,
        relax_rules_on_evacuate=options.relax_rules_on_evacuate,
        relaxed_groups=frozenset(map(_group, _names(options.relaxed_groups))),
        cross_az_attach=conf.cinder.cross_az_attach,
    )
    defaults.check_levels(settings.topology_levels)
    rules = defaults.parse_default_rules(options.default_rules, settings.levels)
    return Configuration(
        replace(settings, default_rules=rules),
        options.batch_window,
        options.reschedule_wait,
        options.shortlist_threshold,
        options.index_refresh_interval,
        tuple(map(Path, _names(options.policy_dir))),
        options.policy_url,
        options.policy_poll_interval,
        UsageSettings(options.usage_source, options.usage_url, options.usage_max_age),
        options.usage_refresh_interval,
        options.hold_seconds,
        options.hold_check_interval,
        options.volume_secret,
    )


def _group(text: str) -> str:
    try:
        return str(uuid.UUID(text))
    except ValueError:
        raise ConfigurationError(
            f"relaxed_groups takes the UUIDs of server groups, not {text!r}."
        ) from None


def _names(listed: list[str]) -> tuple[str, ...]:
    return tuple(filter(None, listed))


def _multiplier(name: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ConfigurationError(
            f"The multiplier of {name!r} in cost_multipliers is not a number: {text!r}."
        ) from None
