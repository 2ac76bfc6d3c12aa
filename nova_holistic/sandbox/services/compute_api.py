"""Nova's compute API as a WSGI application. Choose Nova's backend first."""

import inspect
from pathlib import Path
from typing import Any

from nova.api.openstack import wsgi_app

from nova_holistic.sandbox.services import options

# Nova 32 takes only the first of these names.
_NAMES = ("osapi_compute", "nova-api-os-compute")[
    : len(inspect.signature(wsgi_app.init_application).parameters)
]


def configure(conf: Path) -> None:
    with options.refused_as_bad_input():
        wsgi_app.init_global_data([str(conf)], *_NAMES)
        options.check_values(conf)


def application() -> Any:
    return wsgi_app.init_application(*_NAMES)
