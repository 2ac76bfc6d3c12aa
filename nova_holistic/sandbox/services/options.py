"""Catch mistakes in nova.conf at start-up, not at the first boot or never."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from oslo_config import cfg

from nova_holistic.sandbox.errors import BadInput

# Their options are registered on first use, or on another configuration object.
CREDENTIALS = (
    "cinder",
    "keystone_authtoken",
    "neutron",
    "placement",
    "service_user",
    "vendordata_dynamic_auth",
)


@contextlib.contextmanager
def refused_as_bad_input() -> Iterator[None]:
    try:
        yield
    except cfg.Error as error:
        raise BadInput(f"nova.conf: {error}") from None


def check_values(path: Path) -> None:
    """Read every known option in the file: oslo.config checks a value only then."""
    for section, option in _options(path):
        if option in (group := _group(section)):
            group[option]


def warnings(path: Path) -> list[str]:
    """List unknown options. They are no error: a plugin may register them late."""
    return [
        f"Nova knows no option {section}.{option}"
        for section, option in _options(path)
        if section not in CREDENTIALS and option not in _group(section)
    ]


def _options(path: Path) -> list[tuple[str, str]]:
    sections: dict[str, dict[str, list[str]]] = {}
    cfg.ConfigParser(str(path), sections).parse()
    return [(name, option) for name, section in sections.items() for option in section]


def _group(section: str) -> Any:
    if section == "DEFAULT":
        return cfg.CONF
    try:
        return cfg.CONF[section]
    except cfg.NoSuchOptError:
        return {}
