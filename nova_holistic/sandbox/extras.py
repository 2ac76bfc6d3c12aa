"""The services that a sandbox runs only on request."""

import importlib.util
from collections.abc import Iterable

from nova_holistic.sandbox.errors import BadInput, SandboxError

#: Each service, and the extra of this package that installs it.
EXTRAS = {
    "heat": "sandbox-patterns",
    "cinder": "sandbox-patterns",
    "neutron": "sandbox-neutron",
}
#: These need MariaDB and RabbitMQ.
FULL_ONLY = ("heat", "cinder")


def require(extras: Iterable[str], is_full: bool) -> None:
    for name in extras:
        if name not in EXTRAS:
            raise BadInput(f"cannot add {name!r}; there are {', '.join(EXTRAS)}")
        if name in FULL_ONLY and not is_full:
            raise BadInput(f"--with {name} needs --full")
        if importlib.util.find_spec(name) is None:
            raise SandboxError(
                f"{name} is not installed; install nova-holistic with its "
                f"[{EXTRAS[name]}] extra"
            )
