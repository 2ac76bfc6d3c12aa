"""``nova-holistic db sync``."""

import argparse
from typing import Any

from nova_holistic.model.errors import InputError


def add_to(commands: Any) -> None:
    parser = commands.add_parser("db", help="manage the schedulers' tables")
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)
    sync = actions.add_parser("sync", help="create them now, or bring them up to date")
    sync.add_argument(
        "--config-file",
        action="append",
        metavar="FILE",
        help="the schedulers' nova.conf (default: Nova's usual files)",
    )
    sync.set_defaults(run=_sync)


def _sync(arguments: argparse.Namespace) -> None:
    from oslo_config import cfg

    from nova_holistic import conf as options
    from nova_holistic.store.database import ERRORS, Database

    conf = cfg.ConfigOpts()
    options.register_opts(conf)
    # Nova's own options, which are not registered without Nova.
    conf.register_opt(cfg.StrOpt("state_path", default=""))
    for name in ("connection", "connection_parameters"):
        conf.register_opt(cfg.StrOpt(name, default=""), group="api_database")
    try:
        conf([], project="nova", default_config_files=arguments.config_file)
        if conf.holistic_database.connection:
            database = Database.at(conf.holistic_database.connection)
        elif conf.api_database.connection:
            database = Database.at(
                conf.api_database.connection,
                connection_parameters=conf.api_database.connection_parameters,
            )
        else:
            raise InputError(
                "Neither [holistic_database] connection nor [api_database] connection "
                "is set. Give the schedulers' nova.conf with --config-file."
            )
        if database.file and not database.file.exists():
            # If this command made the file, the scheduler's user might not own it.
            print("The scheduler makes an SQLite database by itself.")
            return
        database.upgrade()
    except (cfg.Error, *ERRORS, ImportError, OSError) as error:
        raise InputError(str(error).splitlines()[0]) from None
    print("The database is up to date.")
