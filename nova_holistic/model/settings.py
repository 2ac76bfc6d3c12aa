"""The options that decide where servers go. ``make_settings`` builds them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from nova_holistic.model.rules import Mode, Rule

#: These run whether or not the operator lists them.
ESSENTIAL_CONSTRAINTS = (
    "one_host",
    "capacity",
    "group_policy",
    "topology",
    "server_rules",
    "size",
    "policies",
    "networks",
)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Each field is the ``[holistic]`` option of the same name."""

    topology_levels: tuple[str, ...] = ("rack",)
    #: The rules of every server group, by the group's Nova policy.
    default_rules: Mapping[Mode, tuple[Rule, ...]] = field(default_factory=dict)
    constraints: tuple[str, ...] = (
        *ESSENTIAL_CONSTRAINTS,
        "oversubscription",
        "project_rack_limit",
    )
    costs: tuple[str, ...] = ("wishes", "policies", "weighers")
    cost_multipliers: Mapping[str, float] = field(default_factory=dict)
    solver: str = "highs"
    time_limit: float = 10.0
    max_size: int = 1000
    max_racks_per_project: int = 0
    project_rack_level: str = "rack"
    relax_rules_on_evacuate: bool = False
    relaxed_groups: frozenset[str] = frozenset()
    #: Nova's own option, ``[cinder] cross_az_attach``.
    cross_az_attach: bool = True

    @property
    def levels(self) -> tuple[str, ...]:
        """Every level, in the order that breaks ties between soft rules."""
        return ("zone", *self.topology_levels, "host")


DEFAULTS = Settings()
