"""The options that nova-holistic adds to nova.conf."""

from oslo_config import cfg

from nova_holistic.conf.api import API_OPTS
from nova_holistic.conf.database import DATABASE_OPTS
from nova_holistic.conf.scheduler import (
    COORDINATION_OPTS,
    HOLISTIC_OPTS,
    SCHEDULER_OPTS,
)


def register_opts(conf: cfg.ConfigOpts) -> None:
    for group, opts in list_opts():
        conf.register_opts(opts, group=group)


def list_opts() -> list[tuple[str, list[cfg.Opt]]]:
    return [
        ("scheduler", SCHEDULER_OPTS),
        ("holistic", HOLISTIC_OPTS),
        ("holistic_api", API_OPTS),
        ("holistic_database", DATABASE_OPTS),
        ("coordination", COORDINATION_OPTS),
    ]
