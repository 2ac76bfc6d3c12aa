"""``nova-holistic snapshot``."""

import argparse
from pathlib import Path
from typing import Any

from nova_holistic.cli import command_inputs, options, output


def add_to(commands: Any) -> None:
    parser = commands.add_parser(
        "snapshot",
        help="write the live cloud as a cloud file",
        description="For audit --cloud, simulate and rebalance --cloud. It needs the "
        "admin role.",
    )
    parser.add_argument(
        "file", type=Path, nargs="?", metavar="FILE", help="(default: standard output)"
    )
    parser.add_argument(
        "-f", "--format", choices=("yaml", "json"), help="(default: json for FILE.json)"
    )
    options.add_connection(parser)
    command_inputs.add_usage(parser)
    parser.set_defaults(run=_run, cloud=None)


def _run(arguments: argparse.Namespace) -> None:
    from nova_holistic.model.facts import METERS
    from nova_holistic.snapshot import writing
    from nova_holistic.snapshot.cloud import Topic

    path = arguments.file
    form = arguments.format or ("json" if path and path.suffix == ".json" else "yaml")
    cloud = command_inputs.Inputs(arguments).cloud(list(METERS))
    # The other omissions have had their warnings while the cloud was read.
    topics = (Topic.FILTERS, Topic.NETWORKS)
    output.warn_left_out([each for each in cloud.left_out if each.what in topics])
    text = writing.as_json(cloud) if form == "json" else writing.as_yaml(cloud)
    if path:
        output.write(path, text)
    else:
        print(text, end="")
