"""The commands for patterns. Each one's docstring is its help."""

import argparse
import sys
import time
from collections.abc import Iterator, Mapping
from typing import Any

from oslo_utils import uuidutils

from nova_holistic.model.errors import InputError
from nova_holistic.model.text import plain, quoted
from nova_holistic.osc.base import FINDING, BaseCommand, BaseList, BaseShow
from nova_holistic.patterns.hot.inputs import StackInputs
from nova_holistic.patterns.pattern import not_held_line
from nova_holistic.patterns.sending import exporting, gathering
from nova_holistic.patterns.sending.options import add_output_dir, add_values

_POLL_SECONDS = 2
_DOES_NOT_FIT = 409

Reply = Mapping[str, Any]


class _PatternCommand(BaseCommand):
    def key(self, reference: str) -> str:
        if uuidutils.is_uuid_like(reference):
            return reference
        listed = self.clients.holistic.get("/v1/patterns")["patterns"]
        keys = [each["id"] for each in listed if each["name"] == reference]
        if len(keys) != 1:
            what = "Several patterns are" if keys else "No pattern is"
            raise InputError(f"{what} named {quoted(reference)}.")
        return str(keys[0])

    def polls(self, key: str) -> Iterator[Reply]:
        """The pattern, again and again until it is gone."""
        while reply := self.clients.holistic.find(f"/v1/patterns/{key}"):
            yield reply
            time.sleep(_POLL_SECONDS)


class _ShowCommand(BaseShow, _PatternCommand):
    #: What the command has read from the user's files, if it takes any.
    gathered: gathering.Gathered | None = None

    def fields(self, arguments: argparse.Namespace, reply: Reply) -> Any:
        if getattr(arguments, "output_dir", None) and "template" in reply:
            given = self.gathered.given_values() if self.gathered else {}
            stack = reply["template"], reply["files"], reply["environment"] | given
            exporting.write(arguments.output_dir, *stack)
        if arguments.formatter == "table":
            reply = dict(reply)
            if "files" in reply:
                reply["files"] = list(reply["files"])
            if "not_held" in reply:
                reply["not_held"] = list(map(not_held_line, reply["not_held"]))
        return super().fields(arguments, reply)


class _PatternFileCommand(_ShowCommand):
    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            "file", metavar="<file>", help="A pattern or a Heat template (path or URL)"
        )
        add_values(parser)
        return parser

    def body(self, arguments: argparse.Namespace) -> dict[str, Any]:
        found = self.gathered = gathering.gather(arguments.file, arguments)
        values = _values(found.parameters, found.inputs)
        return {"file": found.file, "text": found.text, **values}

    def create(self, arguments: argparse.Namespace, **options: Any) -> Reply:
        from nova_holistic.live.service import CloudError

        try:
            body = self.body(arguments) | options
            return dict(self.clients.holistic.call("POST", "/v1/patterns", body))
        except CloudError as error:
            if error.status != _DOES_NOT_FIT:
                raise
            return {"fits": False, "reason": error.reason}


class PlanPattern(_PatternFileCommand):
    """Ask where a whole application would go, without creating anything"""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            "--hold",
            action="store_true",
            help="Hold the room too, and show the Heat template that would take it",
        )
        add_output_dir(parser, "with --hold, ")
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> Any:
        if parsed_args.output_dir:
            if not parsed_args.hold:
                raise InputError("--output-dir needs --hold.")
            exporting.check_directory(parsed_args.output_dir)
        if parsed_args.hold:
            reply = self.create(parsed_args, deploy=False)
        else:
            body = self.body(parsed_args)
            reply = self.clients.holistic.call("POST", "/v1/pattern-plans", body)
        self.status = 0 if reply.get("fits", True) else FINDING
        return self.fields(parsed_args, reply)


class DeployPattern(_PatternFileCommand):
    """Place an application and have Heat build it. <file> may be a held one's ID"""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        add = parser.add_argument
        add("--keep-failed", action="store_true", help="Keep the stack if it fails")
        add(
            "--timeout",
            metavar="<minutes>",
            type=int,
            help="Fail the stack if it is not complete by then (default: a day)",
        )
        add("--no-wait", action="store_true", help="Return once Heat has the stack")
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> Any:
        keep = parsed_args.keep_failed
        options = {"keep_failed": keep}
        if parsed_args.timeout is not None:
            options["timeout_mins"] = parsed_args.timeout
        if uuidutils.is_uuid_like(parsed_args.file):
            body = options | _values(*gathering.gather_values(parsed_args))
            path = f"/v1/patterns/{parsed_args.file}/deployment"
            reply = self.clients.holistic.call("POST", path, body)
        else:
            reply = self.create(parsed_args, **options)
        if "id" in reply and not parsed_args.no_wait:
            reply = self._wait(reply, keep)
        has_succeeded = reply.get("status") in ("DEPLOYING", "DEPLOYED")
        self.status = 0 if has_succeeded else FINDING
        return self.fields(parsed_args, reply)

    def _wait(self, first: Reply, keep: bool) -> Reply:
        printed = set()
        for reply in self.polls(first["id"]):
            for line in _progress(reply):
                if line not in printed:
                    printed.add(line)
                    print(plain(line), file=sys.stderr)
            is_being_deleted = (
                reply["status"] == "FAILED" and reply["stack"] and not keep
            )
            if reply["status"] != "DEPLOYING" and not (
                is_being_deleted and "cannot be deleted" not in reply["reason"]
            ):
                return reply
        raise InputError("The pattern has been deleted.")


def _values(parameters: Mapping[str, str], inputs: StackInputs) -> dict[str, Any]:
    given = {"parameters": parameters, **vars(inputs)}
    return {key: value for key, value in given.items() if value}


def _progress(reply: Reply) -> Iterator[str]:
    yield f"Pattern {reply['id']}: {reply['status']}"
    for each in reply.get("not_held", ()):
        yield f"  not held: {not_held_line(each)}"
    built = sum(bool(each["id"]) for each in reply["servers"])
    if reply["servers"] and reply["status"] != "FAILED":
        yield f"  servers: {built} of {len(reply['servers'])} placed"
    for each in reply["components"]:
        yield "  {name}: {status}, {done} of {servers}".format(**each)


class ShowPattern(_ShowCommand):
    """Show a pattern's places, and the progress of each component"""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument("pattern", metavar="<pattern>", help="Pattern (name or ID)")
        add_output_dir(parser, "if it is held, ")
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> Any:
        reply = self.clients.holistic.get(
            f"/v1/patterns/{self.key(parsed_args.pattern)}"
        )
        if parsed_args.output_dir and "template" not in reply:
            raise InputError("Only a HELD pattern of your project has a template.")
        return self.fields(parsed_args, reply)


class ListPatterns(BaseList):
    """List the project's patterns, or for an operator, everyone's"""

    def take_action(self, parsed_args: argparse.Namespace) -> Any:
        listed = self.clients.holistic.get("/v1/patterns")["patterns"]
        keys = ("id", "name", "project", "status", "stack", "created_at")
        return self.table(parsed_args, keys, listed)


class DeletePattern(_PatternCommand):
    """Delete a pattern, its stack and its holds"""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument("pattern", metavar="<pattern>", help="Pattern (name or ID)")
        parser.add_argument(
            "--no-wait", action="store_true", help="Return before the stack is gone"
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> Any:
        key = self.key(parsed_args.pattern)
        self.clients.holistic.call("DELETE", f"/v1/patterns/{key}")
        for reply in () if parsed_args.no_wait else self.polls(key):
            if reply["status"] != "DELETING":
                print(plain(reply["reason"] or reply["status"]), file=sys.stderr)
                return FINDING
        return 0


class ShowSchema(BaseShow):
    """Show the JSON Schema of patterns"""

    def take_action(self, parsed_args: argparse.Namespace) -> Any:
        return self.fields(
            parsed_args, self.clients.holistic.get("/v1/patterns/schema")
        )
