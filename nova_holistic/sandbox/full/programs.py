"""Find the programs that a full sandbox runs."""

import importlib.util
import os
import shutil
import sysconfig

from nova_holistic.sandbox.errors import BadInput, SandboxError

LOCKS = ("redis", "file", "none")

# Each program, and the Debian package that brings it.
PACKAGES = {
    "mariadbd": "mariadb-server",
    "mariadb": "mariadb-server",
    "mariadb-dump": "mariadb-server",
    "mariadb-install-db": "mariadb-server",
    "epmd": "rabbitmq-server",
    "rabbitmq-server": "rabbitmq-server",
    "redis-server": "redis-server",
}

# Searched before PATH, where rabbitmq-server is a wrapper for the system's broker.
FIRST = ["/usr/lib/rabbitmq/bin"]
# An ordinary user's PATH lacks these.
LAST = ["/usr/sbin", "/usr/libexec"]


def find(program: str) -> str | None:
    folders = [*FIRST, sysconfig.get_path("scripts"), *os.get_exec_path(), *LAST]
    return shutil.which(program, path=os.pathsep.join(folders))


def path(program: str) -> str:
    if found := find(program):
        return found
    raise SandboxError(f"cannot find {program}")


def default_lock() -> str:
    return "redis" if find("redis-server") else "file"


def missing(lock: str) -> str | None:
    """One line that says what to install, or None if all is there."""
    packages = {
        package
        for program, package in PACKAGES.items()
        if not find(program) and (program != "redis-server" or lock == "redis")
    }
    if packages:
        return f"the full sandbox needs: apt-get install {' '.join(sorted(packages))}"
    for module in ("pymysql", *(["redis"] if lock == "redis" else [])):
        if importlib.util.find_spec(module) is None:
            return f"the full sandbox needs: pip install {module}"
    return None


def require(lock: str) -> None:
    if lock not in LOCKS:
        raise BadInput(f"no lock {lock!r}; there are {', '.join(LOCKS)}")
    if advice := missing(lock):
        raise SandboxError(advice)
