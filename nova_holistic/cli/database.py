"""``nova-holistic db sync``."""

import argparse
from typing import Any

from nova_holistic.model.errors import InputError


def add_to(commands: Any) -> None:
    parser = commands.add_parser("db", help="manage the database of patterns")
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)
    sync = actions.add_parser(
        "sync", help="create its tables, or bring them up to date"
    )
    sync.add_argument(
        "--config-file",
        action="append",
        metavar="FILE",
        help="with [holistic_database] connection (default: Nova's usual files)",
    )
    sync.set_defaults(run=_sync)


def _sync(arguments: argparse.Namespace) -> None:
    from oslo_config import cfg
    from sqlalchemy.exc import SQLAlchemyError

    from nova_holistic import conf as options
    from nova_holistic.store import migration

    conf = cfg.ConfigOpts()
    options.register_opts(conf)
    conf.register_opt(cfg.StrOpt("state_path", default=""))
    try:
        conf([], project="nova", default_config_files=arguments.config_file)
        if migration.sqlite_file(url := conf.holistic_database.connection):
            # Made here, its owner might not be the scheduler's user.
            print("The scheduler makes and upgrades an SQLite database by itself.")
            return
        migration.upgrade(url)
    except (cfg.Error, SQLAlchemyError, ImportError) as error:
        raise InputError(str(error).splitlines()[0]) from None
    print("The database is up to date.")
