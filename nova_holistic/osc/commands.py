"""The commands. Each one's docstring is its help."""

import argparse
from typing import Any

from nova_holistic.model.errors import InputError
from nova_holistic.model.rules import POLICIES
from nova_holistic.model.text import quoted
from nova_holistic.osc import explanations
from nova_holistic.osc.base import FINDING, BaseShow, pair


class _ServerCommand(BaseShow):
    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument("server", metavar="<server>", help="Server (name or ID)")
        return parser

    def read(self, arguments: argparse.Namespace, what: str) -> Any:
        server = self.find("server", arguments.server)
        return self.clients.holistic.get(f"/v1/servers/{server}/{what}")


class ShowServerLocality(_ServerCommand):
    """Show the zone, rack and host of a server, as opaque IDs for its owner"""

    def take_action(self, parsed_args: argparse.Namespace) -> Any:
        return self.fields(parsed_args, self.read(parsed_args, "locality"))


class ExplainServer(_ServerCommand):
    """Show the rules that bind a server, and why its boot or a move failed"""

    def take_action(self, parsed_args: argparse.Namespace) -> Any:
        reply = self.read(parsed_args, "explanation")
        # For a server in ERROR, the status tells whether another try is worthwhile.
        if reply["status"] == "ERROR":
            is_bad = not reply["fits"]
        else:
            is_broken = any(each["holds"] is False for each in reply["rules"])
            is_bad = is_broken or reply["fits"] is False
        if is_bad or reply["status"] == "UNKNOWN":
            self.status = FINDING
        if parsed_args.formatter == "table":
            reply = explanations.in_words(reply)
        return self.fields(parsed_args, reply)


class DryRunMove(_ServerCommand):
    """Ask whether the scheduler would move a server to a host, without moving it"""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            "--host", metavar="<host>", required=True, help="Destination"
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> Any:
        path = f"/v1/servers/{self.find('server', parsed_args.server)}/dry-runs"
        reply = self.clients.holistic.call("POST", path, {"host": parsed_args.host})
        self.status = 0 if reply["fits"] else FINDING
        return self.fields(parsed_args, reply)


class ShowServerVendordata(_ServerCommand):
    """Show the locality that a server's guest is given"""

    def take_action(self, parsed_args: argparse.Namespace) -> Any:
        body = {"instance-id": self.find("server", parsed_args.server)}
        reply = self.clients.holistic.call("POST", "/v1/vendordata", body)
        return self.fields(parsed_args, reply)


class DryRun(BaseShow):
    """Ask whether servers would fit, without claiming anything"""

    path = "/v1/dry-runs"

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        add = parser.add_argument
        add("--flavor", metavar="<flavor>", required=True, help="Flavor (name or ID)")
        add(
            "--image",
            metavar="<image>",
            help="Image whose properties count (name or ID)",
        )
        add(
            "--count",
            metavar="<count>",
            type=int,
            help="Number of servers (default: 1)",
        )
        add(
            "--hint",
            metavar="<key=value>",
            type=pair,
            action="append",
            default=[],
            help="Scheduler hint (repeat for more)",
        )
        group = parser.add_mutually_exclusive_group().add_argument
        group("--server-group", metavar="<group>", help="Group to join (name or ID)")
        group(
            "--policy",
            choices=list(map(str, POLICIES)),
            help="Policy of a new, empty group",
        )
        add("--max-server-per-host", metavar="<count>", type=int, help="Of a new group")
        add("--availability-zone", metavar="<zone>", help="Zone to stay in")
        add(
            "--network",
            metavar="<network>",
            action="append",
            default=[],
            help="Network to have a port on (name or ID; repeat for more)",
        )
        add("--boot-from-volume", action="store_true", help="Take no local root disk")
        add("--project", dest="project_id", metavar="<id>", help="Project to ask for")
        add("--user", dest="user_id", metavar="<id>", help="User to ask for")
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> Any:
        given = vars(parsed_args)
        keys = ["flavor", "count", "policy", "max_server_per_host"]
        keys += ["availability_zone", "boot_from_volume", "project_id", "user_id"]
        body = {key: given[key] for key in keys if given[key] is not None}
        hints = body["hints"] = {}
        for key, value in parsed_args.hint:
            hints.setdefault(key, []).append(value)
        if parsed_args.server_group:
            hints.setdefault("group", []).append(
                self.find("server_group", parsed_args.server_group)
            )
        if parsed_args.network:
            body["networks"] = [self.find("network", n) for n in parsed_args.network]
        if parsed_args.image:
            properties = body["image_properties"] = self._properties(parsed_args.image)
            body["image_id"] = properties["id"]
        reply = self.clients.holistic.call("POST", self.path, body)
        self.status = 0 if reply["fits"] else FINDING
        return self.fields(parsed_args, reply)

    def _properties(self, reference: str) -> dict[str, str]:
        if not (image := self.clients.image.find_image(reference)):
            raise InputError(f"Cannot find the image {quoted(reference)}.")
        # The SDK would rename some properties, and change the types of others.
        fields = self.clients.image.get(f"/images/{image.id}").json().items()
        return {k: v for k, v in fields if isinstance(v, str) and len(v) <= 255}


class Explain(DryRun):
    """Explain why servers would not fit, and what would"""

    path = "/v1/explanations"


class ShowEligibleHosts(BaseShow):
    """Show the hosts that pass Nova's filters for a server or a flavor, room aside"""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        add = parser.add_mutually_exclusive_group(required=True).add_argument
        add("--server", metavar="<server>", help="Server to move (name or ID)")
        add("--flavor", metavar="<flavor>", help="Flavor to boot (name or ID)")
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> Any:
        body: dict[str, Any] = {"flavors": [{"flavor": parsed_args.flavor}]}
        if parsed_args.server:
            body = {"servers": [self.find("server", parsed_args.server)]}
        reply = self.clients.holistic.call("POST", "/v1/eligible-hosts", body)
        if reply["left_out"]:
            raise InputError(reply["left_out"][0]["reason"])
        (kind,) = reply["kinds"]
        self.status = FINDING if kind.get("hosts") == [] else 0
        keys = ("hosts", "excluded", "needs_dry_run", "not_evacuable")
        return self.fields(parsed_args, {key: kind[key] for key in keys if key in kind})


class ShowSettings(BaseShow):
    """Show the scheduler's options, filters and policies"""

    def take_action(self, parsed_args: argparse.Namespace) -> Any:
        settings = self.clients.holistic.get("/v1/settings")
        if parsed_args.formatter == "table":
            settings["policies"] = [each["file"] for each in settings["policies"]]
            for key in ("cells", "stored_groups"):
                settings[key] = list(settings[key])
        return self.fields(parsed_args, settings)


class ShowVersions(BaseShow):
    """Show the versions of the API"""

    path = "/"

    def take_action(self, parsed_args: argparse.Namespace) -> Any:
        return self.fields(parsed_args, self.clients.holistic.get(self.path))


class ShowOpenApi(ShowVersions):
    """Show the API's OpenAPI document, best with -f json or -f yaml"""

    path = "/v1/openapi.json"
