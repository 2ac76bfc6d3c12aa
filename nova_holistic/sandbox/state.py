"""The file that describes a running sandbox, and marks its directory as a sandbox."""

import dataclasses
import json
from pathlib import Path
from typing import Self

from nova_holistic.sandbox.processes import Process
from nova_holistic.sandbox.shape import Shape

FORMAT = "nova-holistic sandbox 1"

# The account in a full sandbox's MariaDB and RabbitMQ.
SERVER_USER = "sandbox"


@dataclasses.dataclass
class State:
    shape: Shape
    password: str
    ports: dict[str, int]
    # How many directories were made to hold the sandbox, counting up from its own.
    directories_made: int
    processes: dict[str, Process] = dataclasses.field(default_factory=dict)
    # The kind of lock that a full sandbox's schedulers use. None in a light sandbox.
    lock: str | None = None
    # Which of Heat, Cinder and Neutron the sandbox runs.
    extras: list[str] = dataclasses.field(default_factory=list)
    # Whether a full sandbox is set up as the module ``production`` describes.
    is_production: bool = False

    def url(self, service: str) -> str:
        path = {"keystone": "/v3", "nova": "/v2.1", "heat": "/v1", "cinder": "/v3"}
        return f"http://127.0.0.1:{self.ports[service]}{path.get(service, '')}"

    def database_url(self, name: str) -> str:
        """Return the URL of a database in a full sandbox's MariaDB."""
        where = f"127.0.0.1:{self.ports['mariadb']}"
        return f"mysql+pymysql://{SERVER_USER}:{self.password}@{where}/{name}"

    def save(self, path: Path) -> None:
        draft = path.with_suffix(".new")
        draft.touch(mode=0o600)
        draft.write_text(json.dumps({"format": FORMAT, **dataclasses.asdict(self)}))
        draft.replace(path)

    @classmethod
    def load(cls, path: Path) -> Self | None:
        """Return None if there is no such file, or if something else wrote it."""
        try:
            fields = json.loads(path.read_text())
            if fields.pop("format") != FORMAT:
                return None
            fields["shape"] = Shape(**fields["shape"])
            fields["processes"] = {
                name: Process(**process)
                for name, process in fields["processes"].items()
            }
            return cls(**fields)
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            return None
        except (AttributeError, KeyError, TypeError, ValueError):
            return None
