"""The values of two options. They are apart so that ``--help`` need import no more."""

import enum

from nova_holistic.model.facts import CPU, MEMORY


class Cold(enum.StrEnum):
    """Which servers may be cold-migrated."""

    NEVER = "never"
    STOPPED = "stopped"
    #: Also a running server, if it cannot leave a drained host by live migration.
    ALL = "all"


class Balance(enum.StrEnum):
    """What is to be even among the hosts."""

    MEMORY = "memory"
    VCPU = "vcpu"
    MEASURED_CPU = "measured-cpu"
    MEASURED_MEMORY = "measured-memory"

    @property
    def meter(self) -> str | None:
        """None if it goes by what is allocated."""
        return {self.MEASURED_CPU: CPU, self.MEASURED_MEMORY: MEMORY}.get(self)
