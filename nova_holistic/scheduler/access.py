"""Who may name a domain."""

import threading
from typing import Any

from oslo_config import cfg
from oslo_policy import policy

NAME_DOMAIN = "holistic:hints:in"


def list_rules() -> list[Any]:
    return [
        policy.RuleDefault(
            NAME_DOMAIN,
            "role:admin or role:service",
            description="Boot in a named domain, with a holistic:LEVEL:in hint.",
        )
    ]


class Access:
    """Reads Nova's policy file, on the scheduler's node, and follows changes to it."""

    def __init__(self, conf: cfg.ConfigOpts) -> None:
        self._enforcer = policy.Enforcer(conf)
        self._enforcer.register_defaults(list_rules())
        # The file's other rules refer to Nova's defaults, which are not loaded here.
        self._enforcer.skip_undefined_check = True
        self._reloading = threading.Lock()

    def may_name_domain(self, context: Any, project: str) -> bool:
        with self._reloading:
            target = {"project_id": project}
            return bool(self._enforcer.authorize(NAME_DOMAIN, target, context))
