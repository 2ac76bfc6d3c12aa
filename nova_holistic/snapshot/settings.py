"""The scheduler's settings and policies, as a cloud file gives them."""

import dataclasses
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path

from nova_holistic.model import option_parsing
from nova_holistic.model.errors import ConfigurationError, InputError
from nova_holistic.model.settings import DEFAULTS, Settings
from nova_holistic.model.typos import nearest
from nova_holistic.policy.policy_set import PolicySet
from nova_holistic.snapshot.cloud import Cloud, Omission, PolicyFile, Topic


def settings_of(cloud: Cloud) -> Settings:
    """The cloud's settings, without the plugins that are not installed here.

    ``relaxed_groups`` has the keys of the file's groups: the id, or else the name.
    """
    relaxed = set(cloud.scheduler.get("relaxed_groups", ()))
    named = [group for group in cloud.groups if {group.id, group.name} & relaxed]
    options = {
        **cloud.scheduler,
        "topology_levels": cloud.levels,
        "default_rules": cloud.default_rules,
        "relaxed_groups": relaxed - {x for g in named for x in (g.id, g.name)},
    }
    for option, name in _missing_plugins(cloud):
        if option == "solver":
            del options[option]
            continue
        options[option] = [each for each in options[option] if each != name]
        if option == "costs":
            options["cost_multipliers"] = dict(options.get("cost_multipliers", {}))
            options["cost_multipliers"].pop(name, None)
    settings = option_parsing.make_settings(options)
    keys = settings.relaxed_groups | {group.id or group.name for group in named}
    return dataclasses.replace(settings, relaxed_groups=keys)


def omissions(cloud: Cloud, only: str | None = None) -> Iterator[Omission]:
    """One for each plugin that ``settings_of`` leaves out, or ``only`` one option's."""
    for option, name in _missing_plugins(cloud):
        if only and option != only:
            continue
        effect = f"{DEFAULTS.solver} is used"
        if option != "solver":
            closest = nearest(name, installed := _installed(option))
            choices = ", ".join([closest, *sorted(installed - {closest})])
            effect = f"it is ignored. Installed are: {choices}"
        message = f"The {option.removesuffix('s')} {name} is not installed here"
        yield Omission(Topic.PLUGIN, f"{message}, so {effect}.")


def _installed(option: str) -> set[str]:
    return set(metadata.entry_points(group=f"nova_holistic.{option}").names)


def _missing_plugins(cloud: Cloud) -> Iterator[tuple[str, str]]:
    """Each comes with the name of the option that lists it."""
    for option in ("constraints", "costs"):
        names = set(cloud.scheduler.get(option, ())) - {"", *getattr(DEFAULTS, option)}
        if names:
            names -= _installed(option)
            yield from ((option, name) for name in sorted(names))
    if (solver := cloud.scheduler.get("solver", DEFAULTS.solver)) != DEFAULTS.solver:
        from nova_holistic.solver.engine import Engine

        try:
            Engine(solver)
        except ConfigurationError:
            yield "solver", solver


def policy_set_of(files: Sequence[PolicyFile], paths: Sequence[Path] = ()) -> PolicySet:
    """Load a cloud's ``policies``, and those at the paths.

    A policy at one of the paths replaces the cloud's policy of the same name.
    """
    if not paths and not files:
        return PolicySet()
    from nova_holistic.policy import loading

    sources = loading.sources_in(paths)
    if paths and not sources:
        raise InputError(f"no policy is in {', '.join(map(str, paths))}")
    fallbacks = [loading.source_of(each.file, each.text) for each in files]
    return loading.load_sources(sources, fallbacks)
