"""Parse the command line, run a command, and turn its failure into an exit status.

Commands import what they need only when they run, so that ``--help`` is quick.
"""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib import metadata

from nova_holistic import interrupts
from nova_holistic.cli import (
    audit,
    capacity,
    database,
    demo,
    maintain,
    pattern,
    policy,
    rebalance,
    sandbox,
    simulate,
    snapshot,
    soak,
    status,
    topology,
)
from nova_holistic.model.errors import InputError
from nova_holistic.model.text import plain
from nova_holistic.sandbox.errors import BadInput, SandboxError

FAILURE = 1
BAD_INPUT = 2
INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Names are not always in the terminal's alphabet.
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = _parser().parse_args(argv)
    try:
        with interrupts.as_keyboard_interrupt():
            arguments.run(arguments)
    except InputError as error:
        print(f"nova-holistic: error: {plain(str(error))}", file=sys.stderr)
        return BAD_INPUT
    except BrokenPipeError:
        # The reader has gone, as with ``| head``. Avoid a second error at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILURE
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
    for command in (
        *(topology, audit, snapshot, simulate, capacity, policy, rebalance),
        *(maintain, pattern, status, database, demo, sandbox, soak),
    ):
        command.add_to(commands)
    return parser
