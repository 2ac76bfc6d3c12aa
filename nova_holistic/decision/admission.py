"""The checks that a request must pass before any host is looked at."""

from collections.abc import Callable

from nova_holistic.model.errors import InvalidHint
from nova_holistic.model.hints import SIZE, Hints
from nova_holistic.model.rules import IN, RuleSource, hint_name
from nova_holistic.model.settings import Settings

FORBIDDEN = "Policy does not allow you to use"


def check_boot(
    hints: Hints,
    settings: Settings,
    *,
    has_group: bool,
    may_name_domains: Callable[[], bool] = lambda: True,
) -> None:
    """Raise InvalidHint unless a new server may have these hints.

    A move is never refused for its hints, because they can no longer be edited.
    """
    hints.check()
    for reference in hints.references:
        # A flavor is the operator's own work, whoever boots from it.
        is_named = reference.key == IN and reference.source is RuleSource.HINT
        if is_named and not may_name_domains():
            raise InvalidHint(f"{FORBIDDEN} {reference}.")
    if errors := unusable_hints(hints, has_group=has_group):
        raise InvalidHint(errors[0])
    if has_group and hints.size and hints.size > settings.max_size:
        raise InvalidHint(
            f"{hint_name(SIZE)} is above this cloud's limit. Try a smaller size."
        )


def unusable_hints(hints: Hints, *, has_group: bool) -> list[str]:
    """Why each of some hints cannot be honoured. A move goes ahead without them."""
    names = () if has_group else hints.needing_a_group
    return [
        *hints.errors,
        *(f"{name} needs a server group. Add the hint group=UUID." for name in names),
    ]
