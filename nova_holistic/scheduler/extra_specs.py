"""Lets nova-api refuse a mistyped ``holistic:`` extra spec when it is set."""

from typing import Any

from nova import exception
from nova.api.validation.extra_specs import base
from oslo_config import cfg

from nova_holistic import conf
from nova_holistic.model import hints
from nova_holistic.model.rules import PREFIX, RuleSource
from nova_holistic.model.settings import Settings


class _Validator(base.ExtraSpecValidator):
    def validate(self, name: str, value: object) -> None:
        levels = tuple(filter(None, cfg.CONF.holistic.topology_levels))
        settings = Settings(topology_levels=levels)
        parsed = hints.parse({name: str(value)}, settings.levels, RuleSource.FLAVOR)
        if parsed.errors:
            raise exception.ValidationError(f"Validation failed; {parsed.errors[0]}")


def register() -> list[Any]:
    conf.register_opts(cfg.CONF)
    # Nova splits the pattern at its first colon, which rules out inline flags.
    any_case = "".join(f"[{letter}{letter.upper()}]" for letter in PREFIX)
    return [
        _Validator(
            name="{prefix}:{key}",
            description="A placement rule of nova-holistic, as in its scheduler hints.",
            value={"type": str, "description": "The rule's value."},
            parameters=[
                {"name": "prefix", "pattern": rf"\s*{any_case}\s*"},
                {"name": "key", "pattern": ".*"},
            ],
        )
    ]
