"""Set up .venv in this checkout, and run something in it. Needs only Python 3.11.

usage: python3.11 tools/bootstrap.py demo
       python3.11 tools/bootstrap.py test [PYTEST ARGUMENT...]
       python3.11 tools/bootstrap.py run COMMAND [ARGUMENT...]

"run" installs the linters and the documentation tools too.
"""

import fcntl
import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"

# What was installed, from which checkout and from which package metadata.
RECORD = VENV / "bootstrap.json"
# Present while pip works. A pip that is cut short leaves packages that look whole.
UNFINISHED = VENV / "bootstrap.unfinished"

EXTRAS = {
    "demo": {"sandbox"},
    "test": {"sandbox", "sandbox-neutron", "sandbox-patterns", "test"},
    "run": {"sandbox", "sandbox-neutron", "sandbox-patterns", "test", "lint", "doc"},
}


def main(arguments):
    if arguments in (["-h"], ["--help"]):
        print(__doc__)
        return 0
    if not arguments or arguments[0] not in EXTRAS or arguments == ["run"]:
        print(__doc__, file=sys.stderr)
        return 2
    if sys.version_info < (3, 11):  # noqa: UP036 - an older Python may run this file.
        sys.exit("Nova 34 needs Python 3.11 or later.")
    action, *rest = arguments
    with open(__file__) as lock:
        # Two commands started together must not both install.
        fcntl.flock(lock, fcntl.LOCK_EX)
        prepare(EXTRAS[action])

    if action == "demo":
        command = [str(PYTHON.with_name("nova-holistic")), "demo", *rest]
    else:
        os.environ["PATH"] = os.pathsep.join([str(PYTHON.parent), *os.get_exec_path()])
        command = [str(PYTHON), "-m", "pytest", *rest] if action == "test" else rest
        os.chdir(ROOT)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        sys.exit(f"Cannot run {command[0]}: {error.strerror}")


def prepare(extras):
    record = read_record()
    moved = record.get("root", str(ROOT)) != str(ROOT)
    if moved or UNFINISHED.exists() or not has_pip():
        create_venv()
        record = {}
    installed = set(record.get("extras", ()))
    digest = metadata_digest()
    if record.get("digest") != digest or not extras <= installed:
        extras = sorted(extras | installed)
        install(extras)
        RECORD.write_text(
            json.dumps({"root": str(ROOT), "digest": digest, "extras": extras})
        )


def read_record():
    try:
        return json.loads(RECORD.read_text())
    except (OSError, ValueError):
        return {}


def has_pip():
    check = "import pip, sys; sys.exit(sys.version_info < (3, 11))"
    try:
        return (
            subprocess.run([PYTHON, "-c", check], capture_output=True).returncode == 0
        )
    except OSError:
        return False


def metadata_digest():
    files = ("setup.cfg", "setup.py", "pyproject.toml")
    return hashlib.sha256(b"".join((ROOT / f).read_bytes() for f in files)).hexdigest()


def create_venv():
    print(f"Creating {VENV}", file=sys.stderr)
    if VENV.is_file():
        # tox leaves a pointer to its own environment under this name.
        VENV.unlink()
    if subprocess.call([sys.executable, "-m", "venv", "--clear", VENV]):
        sys.exit("Could not create the virtual environment.")


def install(extras):
    print("Installing nova-holistic and OpenStack (a few minutes)", file=sys.stderr)
    UNFINISHED.touch()
    target = f".[{','.join(extras)}]"
    status = subprocess.call(
        [PYTHON, "-m", "pip", "install", "--editable", target],
        cwd=ROOT,
        stdout=sys.stderr,
    )
    if status:
        # A failure, unlike a signal, is nearly always a download: keep what is there.
        if status > 0:
            UNFINISHED.unlink()
        sys.exit("pip failed. Run this command again once the cause above is mended.")
    UNFINISHED.unlink()


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
