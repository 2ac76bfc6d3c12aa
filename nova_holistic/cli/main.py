"""Parse the command line, run a command, and turn its failure into an exit status.

Commands import what they need only when they run, so that ``--help`` is quick.
"""

import argparse
import sys
from collections.abc import Sequence
from importlib import metadata

from nova_holistic.cli import demo, interrupts, sandbox, soak, status
from nova_holistic.sandbox.errors import BadInput, SandboxError

FAILURE = 1
BAD_INPUT = 2
INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        with interrupts.as_keyboard_interrupt():
            arguments.run(arguments)
    except (SandboxError, OSError) as error:
        print(f"nova-holistic: error: {error}", file=sys.stderr)
        return BAD_INPUT if isinstance(error, BadInput) else FAILURE
    except KeyboardInterrupt:
        print("nova-holistic: interrupted", file=sys.stderr)
        return INTERRUPTED
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="nova-holistic",
        description="Tools for the Nova scheduler that places whole server groups.",
    )
    parser.add_argument(
        "--version", action="version", version=metadata.version("nova-holistic")
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    demo.add_to(commands)
    sandbox.add_to(commands)
    soak.add_to(commands)
    status.add_to(commands)
    return parser
