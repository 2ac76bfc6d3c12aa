"""Where a sandbox keeps its files."""

import dataclasses
from pathlib import Path


@dataclasses.dataclass(frozen=True)
class SandboxPaths:
    root: Path

    @property
    def state(self) -> Path:
        return self.root / "sandbox.json"

    @property
    def etc(self) -> Path:
        return self.root / "etc"

    @property
    def data(self) -> Path:
        return self.root / "data"

    @property
    def logs(self) -> Path:
        return self.root / "log"

    @property
    def guests(self) -> Path:
        """The guest agents' folder. It exists only if the sandbox runs Heat."""
        return self.data / "guests"

    @property
    def pauses(self) -> Path:
        return self.data / "pauses"

    @property
    def folders(self) -> tuple[Path, ...]:
        return (self.etc, self.data, self.logs)

    def node(self, name: str) -> Path:
        """The ``state_path`` of one node of a full sandbox."""
        return self.data / name

    def conf(self, service: str) -> Path:
        return self.etc / (
            "glance-api.conf" if service == "glance" else f"{service}.conf"
        )

    def database(self, name: str) -> Path:
        return self.data / f"{name}.db"

    def log(self, service: str) -> Path:
        return self.logs / f"{service}.log"

    def ready(self, service: str) -> Path:
        """The file that a service creates once it can take requests."""
        return self.data / f"{service}.ready"


def write_atomically(path: Path, text: str) -> None:
    """Write a file that another process polls for, and must not find half written."""
    draft = path.with_name(f"{path.name}.draft")
    draft.write_text(text)
    draft.replace(path)
