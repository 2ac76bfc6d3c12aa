"""``nova-holistic sandbox up|down|env``."""

import argparse
import importlib.util
import os
import shlex
import shutil
import sys
import sysconfig
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nova_holistic import interrupts
from nova_holistic.cli.progress import ProgressLog
from nova_holistic.sandbox import accounts
from nova_holistic.sandbox.errors import BadInput, SandboxError
from nova_holistic.sandbox.extras import EXTRAS
from nova_holistic.sandbox.full import programs
from nova_holistic.sandbox.shape import Shape

if TYPE_CHECKING:
    from nova_holistic.sandbox.control import Sandbox
    from nova_holistic.sandbox.full.control import FullSandbox

NEEDED = ("cheroot", "fixtures", "glance", "keystone", "placement", "psutil")

NEXT_STEPS = """\
The sandbox is up in {directory}
Hosts: {hosts}, racks: {racks}. Try:

  eval "$({command} env{where})"
  GROUP=$(openstack server group create --policy soft-anti-affinity db \\
    -f value -c id)
  openstack server create --image blank --flavor small --min 6 --max 6 \\
    --hint group=$GROUP --hint holistic:rack=spread{network} --wait db
  openstack server list --long -c Name -c Status -c Host

Stop it with: {command} down{where}"""


def add_to(commands: Any) -> None:
    parser = commands.add_parser(
        "sandbox",
        help="run a real OpenStack control plane on this machine",
        description="Real Keystone, Glance, Placement and Nova on 127.0.0.1, with "
        "fake hypervisors in racks.",
    )
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)
    up = _add_action(actions, "up", _up, "start a sandbox and leave it running")
    _add_action(actions, "down", _down, "stop a sandbox and delete its files")
    env = _add_action(actions, "env", _env, "print credentials as shell exports")

    for name, meaning in (
        ("racks", "number of racks"),
        ("hosts_per_rack", "number of hosts in each rack"),
        ("zones", "number of availability zones, which get the racks in turn"),
    ):
        up.add_argument(
            f"--{name.replace('_', '-')}",
            type=int,
            metavar="N",
            default=getattr(Shape, name),
            help=f"{meaning} (default: %(default)s)",
        )
    up.add_argument(
        "--driver",
        help="the scheduler: holistic (the default) or Nova's own filter_scheduler",
    )
    up.add_argument(
        "--set",
        type=_setting,
        action="append",
        default=[],
        metavar="SECTION.OPTION=VALUE",
        help="add a line to nova.conf; repeat for more options, or for more values "
        "of a multi-valued one",
    )
    up.add_argument(
        "--full",
        action="store_true",
        help="use private MariaDB and RabbitMQ servers, two schedulers of two workers "
        "each, and a process for each host",
    )
    up.add_argument(
        "--production",
        action="store_true",
        help="with --full, be like a real cloud: the options of kolla-ansible and "
        "openstack-helm, Nova's default quotas, small pages, two hypervisor versions "
        "and a node that is not mapped yet",
    )
    up.add_argument(
        "--lock",
        choices=programs.LOCKS,
        help="with --full, the lock that the schedulers share (default: redis if it "
        "is installed, or else file)",
    )
    up.add_argument(
        "--with",
        dest="extras",
        type=lambda text: [name.strip() for name in text.lower().split(",")],
        action="extend",
        default=[],
        metavar=",".join(EXTRAS),
        help="these services too; Heat and Cinder need --full. With Heat, the scripts "
        "of software deployments run on this machine",
    )
    env.add_argument(
        "--user",
        choices=accounts.USERS,
        default="admin",
        help="whose credentials (default: %(default)s, who alone sees hosts)",
    )


def open_sandbox(directory: Path | None) -> "Sandbox":
    for module in (*NEEDED, "platformdirs"):
        if importlib.util.find_spec(module) is None:
            raise SandboxError(
                f"{module} is not installed; install nova-holistic with its "
                "[sandbox] extra"
            )
    import platformdirs

    from nova_holistic.sandbox.control import Sandbox

    return Sandbox(directory or platformdirs.user_state_path("nova-holistic-sandbox"))


def open_full_sandbox(directory: Path | None) -> "FullSandbox":
    directory = open_sandbox(directory).directory
    from nova_holistic.sandbox.full.control import FullSandbox

    return FullSandbox(directory)


def command_line() -> str:
    """Return the words with which this user can run ``nova-holistic sandbox``."""
    program = "nova-holistic" if shutil.which("nova-holistic") else sys.argv[0]
    return f"{shlex.quote(program)} sandbox"


def _add_action(actions: Any, name: str, run: Any, summary: str) -> Any:
    parser = actions.add_parser(name, help=summary, description=summary)
    parser.set_defaults(run=run)
    parser.add_argument(
        "--dir",
        type=Path,
        help="the sandbox's directory (default: ~/.local/state/nova-holistic-sandbox)",
    )
    return parser


def _setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not SECTION.OPTION=VALUE")
    return key.strip(), value


def _up(arguments: argparse.Namespace) -> None:
    shape = Shape(arguments.racks, arguments.hosts_per_rack, arguments.zones)
    settings: dict[str, list[str]] = {}
    for key, value in arguments.set:
        settings.setdefault(key, []).append(value)
    if arguments.driver is not None:
        settings["scheduler.driver"] = [arguments.driver]
    drivers = sorted(metadata.entry_points(group="nova.scheduler.driver").names)
    for driver in settings.get("scheduler.driver", ()):
        if driver.strip() not in drivers:
            raise BadInput(f"no driver {driver!r}; there are {', '.join(drivers)}")

    for flag, value in (
        ("lock", arguments.lock),
        ("production", arguments.production),
    ):
        if value and not arguments.full:
            raise BadInput(f"--{flag} needs --full")

    sandbox = open_sandbox(arguments.dir)
    progress = ProgressLog()
    if arguments.full:
        open_full_sandbox(arguments.dir).up(
            shape,
            settings,
            progress,
            arguments.lock,
            arguments.extras,
            arguments.production,
        )
    else:
        sandbox.up(shape, settings, progress, extras=arguments.extras)
    progress("Ready")
    where = f" --dir {shlex.quote(str(sandbox.directory))}" if arguments.dir else ""
    print(
        NEXT_STEPS.format(
            directory=sandbox.directory,
            hosts=len(shape.hosts),
            racks=shape.racks,
            command=command_line(),
            where=where,
            # With two networks to choose from, Nova insists that one is named.
            network=" --network routed" if "neutron" in arguments.extras else "",
        )
    )


def _down(arguments: argparse.Namespace) -> None:
    sandbox = open_sandbox(arguments.dir)
    with interrupts.ignored():
        removed = sandbox.down()
    print(
        f"{'Removed the' if removed else 'There is no'} sandbox in {sandbox.directory}"
    )


def _env(arguments: argparse.Namespace) -> None:
    variables = open_sandbox(arguments.dir).env(arguments.user)
    # A leftover such as OS_CLOUD would send the next command to a real cloud.
    for name in sorted(os.environ.keys() - variables.keys()):
        if name.startswith("OS_") and name.isidentifier():
            print(f"unset {name}")
    if any(name.lower() in ("http_proxy", "all_proxy") for name in os.environ):
        direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or ""
        if direct != "*" and "127.0.0.1" not in direct.split(","):
            variables["no_proxy"] = f"{direct},127.0.0.1".lstrip(",")
    for name, value in variables.items():
        print(f"export {name}={shlex.quote(value)}")
    if shutil.which("openstack") is None:
        print(f'export PATH="$PATH":{shlex.quote(sysconfig.get_path("scripts"))}')
