"""Who may call what. The rules live in Nova's policy file."""

from typing import Any

from oslo_policy import policy

SEE_HARDWARE = "holistic:see_hardware"

_OPERATORS = "role:admin or role:service"
_MEMBER = "(role:member and project_id:%(project_id)s)"
_OWNER = "(role:reader and project_id:%(project_id)s)"


def list_rules() -> list[Any]:
    """Each rule except the first is named after an operation of the API."""
    return [
        policy.RuleDefault(name, rule, description)
        for name, rule, description in (
            (
                SEE_HARDWARE,
                _OPERATORS,
                "See the names and numbers of hosts and domains.",
            ),
            (
                "holistic:show_locality",
                f"{_OPERATORS} or {_OWNER}",
                "Locate a server or group.",
            ),
            (
                "holistic:show_rules",
                f"{_OPERATORS} or {_OWNER}",
                "Read a group's rules.",
            ),
            (
                "holistic:set_rules",
                f"role:admin or {_MEMBER}",
                "Add or replace a group's stored rules.",
            ),
            (
                "holistic:unset_rules",
                f"role:admin or {_MEMBER}",
                "Remove a group's stored rules.",
            ),
            (
                "holistic:explain_server",
                f"role:admin or {_OWNER}",
                "Ask which rules bind a server, and why it failed.",
            ),
            ("holistic:dry_run", "role:admin", "Ask whether a request would fit."),
            ("holistic:explain", "role:admin", "Ask why a request would not fit."),
            (
                "holistic:dry_run_move",
                "role:admin",
                "Ask whether a server could move to a named host.",
            ),
            (
                "holistic:list_eligible_hosts",
                _OPERATORS,
                "Ask which hosts servers and flavors may use.",
            ),
            (
                "holistic:list_all",
                "role:admin",
                "List all hypervisors, and every project's servers and groups.",
            ),
            ("holistic:vendordata", _OPERATORS, "Fetch a guest's data, as Nova does."),
            (
                "holistic:show_settings",
                _OPERATORS,
                "Read the scheduler's options, filters, policies and patterns' rules.",
            ),
            ("holistic:plan_pattern", _MEMBER, "Ask where a pattern would go."),
            (
                "holistic:deploy_pattern",
                _MEMBER,
                "Hold room for a pattern, and build it.",
            ),
            ("holistic:show_pattern", f"{_OPERATORS} or {_OWNER}", "Read patterns."),
            (
                "holistic:delete_pattern",
                f"role:admin or {_MEMBER}",
                "Delete a pattern.",
            ),
        )
    ]
