"""Bringing the database's schema up to date."""

import contextlib
import fcntl
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config


def sqlite_file(url: str) -> Path | None:
    parsed = sa.make_url(url)
    is_file = parsed.get_backend_name() == "sqlite" and parsed.database
    return Path(str(parsed.database)) if is_file else None


def upgrade(url: str) -> None:
    with contextlib.ExitStack() as stack:
        if path := sqlite_file(url):
            # Each worker does this at first use. The file holds tenants' scripts.
            fcntl.flock(stack.enter_context(open(f"{path}.lock", "a")), fcntl.LOCK_EX)
            path.touch(mode=0o600)
        engine = sa.create_engine(url, poolclass=sa.NullPool)
        stack.callback(engine.dispose)
        config = Config()
        config.set_main_option("script_location", f"{__package__}:migrations")
        config.attributes["connection"] = stack.enter_context(engine.begin())
        command.upgrade(config, "head")
