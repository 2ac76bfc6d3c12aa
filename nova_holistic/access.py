"""Checking oslo.policy rules, and the rules that the scheduler itself checks."""

import threading
from collections.abc import Iterable
from typing import Any

from oslo_config import cfg
from oslo_policy import policy

NAME_DOMAIN = "holistic:hints:in"
PLAN_NEW_QOS = "holistic:plan_new_qos_policy"


def list_rules() -> list[Any]:
    return [
        policy.RuleDefault(
            NAME_DOMAIN,
            "role:admin or role:service",
            description="Boot in a named domain, with a holistic:LEVEL:in hint.",
        ),
        # As Neutron's rule for creating one. Bandwidth has no quota of its own.
        policy.RuleDefault(
            PLAN_NEW_QOS,
            "role:admin or (role:manager and project_id:%(project_id)s)",
            description="Plan and hold the bandwidth of a template's own QoS policy.",
        ),
    ]


class PolicyEnforcer:
    """Reads Nova's policy file, on this node, and follows changes to it."""

    def __init__(self, conf: cfg.ConfigOpts, rules: Iterable[Any]) -> None:
        self._enforcer = policy.Enforcer(conf)
        self._enforcer.register_defaults(rules)
        # The file's other rules refer to Nova's defaults, which are not loaded here.
        self._enforcer.skip_undefined_check = True
        self._reloading = threading.Lock()

    def allows(self, rule: str, context: Any, project: str | None) -> bool:
        with self._reloading:
            return bool(
                self._enforcer.authorize(rule, {"project_id": project}, context)
            )
