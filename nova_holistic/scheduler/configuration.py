"""Reading nova.conf into plain values, which the rest of the scheduler is given."""

from dataclasses import dataclass
from pathlib import Path

from oslo_config import cfg

from nova_holistic.model import option_parsing
from nova_holistic.model.scheduler_mode import SchedulerMode
from nova_holistic.model.settings import Settings
from nova_holistic.model.usage import UsageSettings


@dataclass(frozen=True)
class Configuration:
    """The Settings, and the options that only the running scheduler needs."""

    settings: Settings
    mode: SchedulerMode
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
    neutron_timeout: float


def read(conf: cfg.ConfigOpts) -> Configuration:
    options = conf.holistic
    given = {**options, "cross_az_attach": conf.cinder.cross_az_attach}
    return Configuration(
        option_parsing.make_settings(given),
        SchedulerMode(options.mode),
        options.batch_window,
        options.reschedule_wait,
        options.shortlist_threshold,
        options.index_refresh_interval,
        tuple(map(Path, filter(None, options.policy_dir))),
        options.policy_url,
        options.policy_poll_interval,
        UsageSettings(options.usage_source, options.usage_url, options.usage_max_age),
        options.usage_refresh_interval,
        options.hold_seconds,
        options.hold_check_interval,
        options.volume_secret,
        options.neutron_timeout,
    )
