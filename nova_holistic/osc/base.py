"""What the commands share: exit statuses, look-ups, and safe output."""

import argparse
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from cliff import columns
from osc_lib.command import command
from oslo_utils import uuidutils

from nova_holistic.model.errors import InputError
from nova_holistic.model.text import cell, plain, quoted

FINDING, BAD_INPUT = 1, 2


class _TableCell(columns.FormattableColumn):  # type: ignore[type-arg]  # Generic only in recent releases.
    def human_readable(self) -> str:
        value = self.machine_readable()
        if isinstance(value, dict):
            return "\n".join(f"{plain(key)}: {_as_text(v)}" for key, v in value.items())
        if isinstance(value, str):
            value = value.split("\n")
        return (
            "\n".join(map(_as_text, value))
            if isinstance(value, list)
            else _as_text(value)
        )


def _as_text(value: Any) -> str:
    if isinstance(value, dict) and "stage" in value:
        rules = ["{rule}: {removed}".format(**each) for each in value.get("rules", ())]
        value = "{stage}: {removed} removed, {left} left".format(**value)
        value += f" ({'; '.join(rules)})" if rules else ""
    elif isinstance(value, dict):
        value = value.get("text") or ", ".join(
            f"{k}={_as_text(v) if isinstance(v, dict) else v}" for k, v in value.items()
        )
    elif isinstance(value, list):
        value = ", ".join(map(str, value))
    return "" if value is None else plain(str(value))


class BaseCommand(command.Command):
    #: The exit status. A command sets it to FINDING if the answer is bad news.
    status = 0

    def run(self, parsed_args: argparse.Namespace) -> int:
        try:
            return int(super().run(parsed_args) or self.status)
        except InputError as error:
            print(plain(str(error)), file=sys.stderr)
            return BAD_INPUT

    @property
    def clients(self) -> Any:
        return self.app.client_manager

    def find(self, kind: str, reference: str) -> str:
        """The id of a "server", a "server_group" or a "network"."""
        from openstack.exceptions import SDKException

        if uuidutils.is_uuid_like(reference):
            return reference
        try:
            if kind == "server_group":
                return self._find_group(reference)
            service = (
                self.clients.network if kind == "network" else self.clients.compute
            )
            find = getattr(service, f"find_{kind}")
            return str(find(reference, ignore_missing=False).id)
        except SDKException as error:
            raise InputError(f"Cannot find {quoted(reference)}: {error}") from None

    def _find_group(self, name: str) -> str:
        """Nova cuts the list at ``[api] max_limit``, and the SDK reads no further."""
        from openstack.exceptions import raise_from_response

        names: dict[str, str] = {}
        while True:
            page = self.clients.compute.get(f"/os-server-groups?offset={len(names)}")
            raise_from_response(page)
            listed = {each["id"]: each["name"] for each in page.json()["server_groups"]}
            if listed.keys() <= names.keys():
                break
            names |= listed
        found = [key for key in names if names[key] == name]
        if len(found) != 1:
            count = "more than one server group" if found else "no server group"
            raise InputError(f"Cannot find {quoted(name)}: {count} has that name.")
        return found[0]


class BaseShow(BaseCommand, command.ShowOne):
    def fields(self, arguments: argparse.Namespace, reply: Mapping[str, Any]) -> Any:
        values = _formatted(arguments, reply.values())
        if "template" in reply and arguments.formatter == "value":
            # It is meant for a file, and YAML has escaped all but its line ends.
            values[list(reply).index("template")] = reply["template"]
        return list(reply), values


class BaseList(BaseCommand, command.Lister):
    def table(
        self,
        arguments: argparse.Namespace,
        keys: Sequence[str],
        entries: Iterable[Mapping[str, Any]],
    ) -> Any:
        rows = [_formatted(arguments, map(each.get, keys)) for each in entries]
        return list(keys), rows


def _formatted(arguments: argparse.Namespace, values: Iterable[Any]) -> list[Any]:
    if arguments.formatter == "table":
        return list(map(_TableCell, values))
    if arguments.formatter == "csv":
        return list(map(cell, values))
    if arguments.formatter in ("value", "shell"):
        return [plain(each) if isinstance(each, str) else each for each in values]
    return list(values)


def pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise argparse.ArgumentTypeError(f"expected key=value, not {quoted(text)}")
    return key, value
