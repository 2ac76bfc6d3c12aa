"""The commands for server groups. Each one's docstring is its help."""

import argparse
import sys
from collections.abc import Mapping
from typing import Any

from nova_holistic.model.text import plain
from nova_holistic.osc.base import FINDING, BaseList, pair


class _GroupCommand(BaseList):
    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            "group", metavar="<group>", help="Server group (name or ID)"
        )
        return parser

    def path(self, arguments: argparse.Namespace, what: str) -> str:
        return f"/v1/groups/{self.find('server_group', arguments.group)}/{what}"

    def rules(self, arguments: argparse.Namespace, reply: Mapping[str, Any]) -> Any:
        """The table of rules. Bad news also goes to stderr, which scripts pass on."""
        for rule in (each for each in reply["rules"] if each["holds"] is False):
            how = "" if "repair" in rule else " Ask the operator."
            if repair := rule.get("repair"):
                how = f" To plan that, run: {repair}"
            if rule["moves"]:
                how = f" At least {rule['moves']} of the members must move.{how}"
            _warn(f"{rule['rule']} is broken now.{how}")
        for rule in (each for each in reply["rules"] if each["note"]):
            _warn(f"{rule['rule']} may or may not hold. {rule['note']}")
        if not reply["enforced"]:
            _warn("A scheduler is in shadow mode, so it enforces no holistic: rule.")
        skipped = [
            {
                "rule": each["key"],
                "source": "stored",
                "note": f"No longer valid, and skipped. {each['reason']}",
            }
            for each in reply["invalid"]
        ]
        rows = [*reply["rules"], *skipped]
        return self.table(arguments, list(rows[0]), rows)


def _warn(text: str) -> None:
    print(plain(text), file=sys.stderr)


class ShowGroupLocality(_GroupCommand):
    """List the zone, rack and host of each member, as opaque IDs for its owner"""

    def take_action(self, parsed_args: argparse.Namespace) -> Any:
        reply = self.clients.holistic.get(self.path(parsed_args, "locality"))
        members = reply["members"]
        rows = [{"server": each["server"], **each["locality"]} for each in members]
        if any(each.get("partition") for each in members):
            # A cloud may have a level of this name.
            key = "holistic:partition" if "partition" in rows[0] else "partition"
            for row, member in zip(rows, members, strict=True):
                row[key] = member["partition"]
        return self.table(parsed_args, list(rows[0]) if rows else ["server"], rows)


class ShowGroupRules(_GroupCommand):
    """List a group's rules, where each came from, and whether it holds"""

    def take_action(self, parsed_args: argparse.Namespace) -> Any:
        reply = self.clients.holistic.get(self.path(parsed_args, "rules"))
        is_broken = any(each["holds"] is False for each in reply["rules"])
        self.status = FINDING if is_broken or reply["invalid"] else 0
        return self.rules(parsed_args, reply)


class SetGroup(_GroupCommand):
    """Store rules for a group. The exit status is 0 even if one is broken now"""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            "--rule",
            metavar="<key=value>",
            type=pair,
            action="append",
            required=True,
            help="Rule to add or replace, such as rack=spread (repeat for more)",
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> Any:
        rules: dict[str, list[str]] = {}
        for key, value in parsed_args.rule:
            rules.setdefault(key, []).append(value)
        path = self.path(parsed_args, "rules")
        reply = self.clients.holistic.call("PATCH", path, {"rules": rules})
        return self.rules(parsed_args, reply)


class UnsetGroup(_GroupCommand):
    """Remove a group's stored rules"""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            "--rule",
            metavar="<key>",
            action="append",
            default=[],
            help="Key to remove, such as rack (repeat for more; default: all)",
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> Any:
        path = self.path(parsed_args, "rules")
        reply = self.clients.holistic.call("DELETE", path, key=parsed_args.rule)
        return self.rules(parsed_args, reply)
