"""What the commands read: a cloud, its policies, and its measured use."""

import argparse
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nova_holistic.cli import options, output
from nova_holistic.model.errors import ConfigurationError, InputError
from nova_holistic.model.text import some

if TYPE_CHECKING:
    from nova_holistic.live.connection import Connection
    from nova_holistic.policy.policy_set import PolicySet
    from nova_holistic.snapshot.cloud import Cloud, PolicyFile


def add_policy(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--policy",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="a policy file, a directory of them, or a name in the library; may be "
        "repeated. The scheduler's own policies, live or in the file, hold as well",
    )


def add_inputs(parser: argparse.ArgumentParser) -> None:
    """Add every option that ``Inputs`` reads."""
    options.add_cloud(parser)
    add_policy(parser)
    options.add_connection(parser)
    add_usage(parser)


def add_usage(parser: argparse.ArgumentParser) -> None:
    usage = parser.add_argument_group(
        "measured use", "By default, from the cloud file or as the scheduler reads it."
    )
    usage.add_argument("--usage-url", metavar="URL", help="of Prometheus, or of Aetos")
    usage.add_argument(
        "--usage-source", metavar="NAME", help="prometheus, aetos, or another plugin"
    )
    usage.add_argument(
        "--usage-max-age",
        type=options.positive,
        metavar="SECONDS",
        help="after which a reading is stale",
    )


def read_policies(
    paths: Sequence[Path], files: Sequence["PolicyFile"] = ()
) -> "PolicySet":
    """``files`` are the scheduler's. A policy of the same name in ``paths`` wins."""
    from nova_holistic.snapshot.settings import policy_set_of

    policy_set = policy_set_of(files, paths)
    for remark in policy_set.remarks:
        output.warn(remark)
    return policy_set


class Inputs:
    """The cloud and the policies that a command judges, from a file or live.

    The cloud carries the scheduler's settings, and a list of what could not be learnt.
    The scheduler's API is asked for its settings once, until ``refresh`` is called.
    """

    def __init__(self, arguments: argparse.Namespace) -> None:
        self._arguments = arguments
        self._warned_of: list[str] = []
        if arguments.cloud and getattr(arguments, "levels", None):
            raise InputError("--levels is for a live cloud; a file gives its own")

    def refresh(self) -> None:
        """Have the settings and the policies read again when they are next needed."""
        for name in ("settings", "policy_set"):
            vars(self).pop(name, None)

    @cached_property
    def connection(self) -> "Connection | None":
        if self._arguments.cloud:
            return None
        from nova_holistic.live.connection import Connection

        return Connection(self._arguments.os_cloud)

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The answer of the scheduler's API. It is empty for a cloud file."""
        if not self.connection:
            return {}
        migrates = getattr(self._arguments, "apply", False)
        return options.scheduler_settings(
            self.connection, self._arguments.levels, migrates
        )

    @cached_property
    def policy_set(self) -> "PolicySet":
        """The scheduler's policies, and those of ``--policy``."""
        from nova_holistic.snapshot.cloud import PolicyFile

        served = [PolicyFile(**each) for each in self.settings.get("policies", ())]
        files = served if self.connection else self._file.policies
        return read_policies(getattr(self._arguments, "policy", ()), files)

    @cached_property
    def _file(self) -> "Cloud":
        from nova_holistic.snapshot import reading

        return reading.read(self._arguments.cloud)

    def cloud(self, meters: Sequence[str] | None = None) -> "Cloud":
        """The cloud, for a command that places servers. A live one is read afresh.

        It has readings of ``meters``, or else of the meters that the policies use.
        """
        cloud = self.cloud_to_inspect(meters)
        if self.connection:
            from nova_holistic.live import eligibility

            eligibility.ask(self.connection, cloud)
        return cloud

    def cloud_to_inspect(self, meters: Sequence[str] | None = None) -> "Cloud":
        """As ``cloud``, without asking the scheduler which hosts servers may use."""
        meters = self.policy_set.needs.meters if meters is None else meters
        cloud = self._read_live(self.connection) if self.connection else self._file
        self._measure(cloud, meters)
        return cloud

    def _read_live(self, connection: "Connection") -> "Cloud":
        from nova_holistic.live.snapshot import SnapshotReader
        from nova_holistic.snapshot.cloud import Topic

        reader = SnapshotReader(connection, output.tracked)
        cloud = reader.take(self.settings, getattr(self._arguments, "network", ()))
        if reader.unlisted:
            cause = (
                f"{some(reader.unlisted)}: in Placement, but not among Nova's "
                "hypervisors. Map a new host with nova-manage cell_v2 discover_hosts; "
                "delete the resource provider of one that is gone."
            )
            cloud.leave_out(Topic.HOSTS, cause)
            if reader.unlisted != self._warned_of:
                output.warn(f"leaving out {cause}")
        self._warned_of = reader.unlisted
        return cloud

    def _measure(self, cloud: "Cloud", meters: Sequence[str]) -> None:
        """Replace each server's ``usage``, if a source of measured use is set."""
        from nova_holistic.model.usage import METRICS, UsageError, UsageSettings

        # An option on the command line overrides the scheduler's.
        chosen = {
            name: value
            for name in UsageSettings._fields
            for value in (
                self.settings.get("usage", {}).get(name),
                getattr(self._arguments, f"usage_{name}", None),
            )
            if value
        }
        if not meters or not (settings := UsageSettings(**chosen)).is_set:
            return
        from nova_holistic.snapshot.cloud import Topic
        from nova_holistic.usage import reading

        try:
            session = self.connection.session if self.connection else None
            where = self.connection.endpoint_filter(METRICS) if self.connection else {}
            source = reading.open_source(settings, session, where)
            readings = {meter: reading.read(source, meter) for meter in meters}
        except ConfigurationError as error:
            raise InputError(str(error)) from None
        except UsageError as error:
            output.warn(f"no measured use: {error}")
            if self.policy_set.needs.meters:
                cloud.leave_out(Topic.USAGE, f"There is no measured use: {error}.")
            readings = {}
        for server in cloud.servers:
            key = server.id or server.name
            server.usage = {m: r[key] for m, r in readings.items() if key in r}
