"""Merges a stack's environments, as Heat does with ``environment_files``."""

import copy
from collections.abc import Mapping
from typing import Any

from nova_holistic.files.documents import KeyPath
from nova_holistic.files.values import Invalid
from nova_holistic.model.text import quoted
from nova_holistic.patterns.hot import parameters
from nova_holistic.patterns.hot.document import check_limits
from nova_holistic.patterns.hot.files import ENDINGS, ROOT, Files
from nova_holistic.patterns.hot.functions import BAD_ARGUMENTS
from nova_holistic.patterns.hot.inputs import StackInputs

PARAMETERS, DEFAULTS = "parameters", "parameter_defaults"
REGISTRY, _STRATEGIES = "resource_registry", "parameter_merge_strategies"
#: In an error, this names the environment that came as a mapping.
_GIVEN = "environment"
_SECTIONS = {
    **dict.fromkeys((PARAMETERS, DEFAULTS, REGISTRY, _STRATEGIES), dict),
    **dict.fromkeys(("encrypted_param_names", "event_sinks"), list),
}


def merged(files: Files, inputs: StackInputs) -> dict[str, Any]:
    files.template(ROOT)
    try:
        check_limits(given := dict(inputs.environment))
    except Invalid as error:
        raise error.under(ROOT, _GIVEN) from None
    layers = [_checked(files, given, None)]
    for key in inputs.environment_files:
        files.require(key, (ROOT, "environment_files"))
        layers.append(_checked(files, files.document(key).root or {}, key))
    types = {
        name: parameters.type_of(declared)
        for template in reversed(files.templates)
        for name, declared in template.section(PARAMETERS).items()
    }
    result: dict[str, Any] = {}
    strategies: dict[str, Any] = {}
    for layer in copy.deepcopy(layers):
        stated = layer.pop(_STRATEGIES, {})
        for section, new in layer.items():
            old = result.setdefault(section, type(new)())
            if type(new) is list:
                old += new
                continue
            for name, value in new.items():
                strategy = None
                if section != REGISTRY:
                    # The first file that gives a parameter chooses its strategy.
                    strategy = stated.get(name, stated.get("default"))
                    strategy = strategies.setdefault(name, strategy)
                if value is None:
                    continue
                if name in old and strategy in ("merge", "deep_merge"):
                    value = _combined(name, old[name], value, types, strategy)
                old[name] = value
    return result


def _checked(files: Files, layer: Any, key: str | None) -> dict[str, Any]:
    def place(*steps: str) -> KeyPath:
        return (ROOT, _GIVEN) if key is None else (key, *steps)

    def read_templates(mappings: Mapping[str, Any], *steps: str) -> None:
        for name, value in mappings.items():
            if type(value) is dict:
                read_templates(value, *steps, name)
            elif type(value) is str and value.endswith(ENDINGS):
                files.template(value, place(*steps, name))

    if type(layer) is not dict:
        raise Invalid("an environment must be a mapping", *place())
    for section, content in layer.items():
        if section not in _SECTIONS:
            cause = f"an environment has no section {quoted(section)}"
            raise Invalid(cause, *place(section))
        if content is not None and type(content) is not _SECTIONS[section]:
            shape = "mapping" if _SECTIONS[section] is dict else "list"
            cause = f"an environment's {section} must be a {shape}"
            raise Invalid(cause, *place(section))
    read_templates(layer.get(REGISTRY) or {}, REGISTRY)
    return {section: content for section, content in layer.items() if content}


def _combined(
    name: str, old: Any, new: Any, types: Mapping[str, str], strategy: str
) -> Any:
    try:
        if (kind := types.get(name)) is None:
            return new
        if kind == parameters.JSON:
            old, new = (parameters.converted(each, kind) or {} for each in (old, new))
            return _merged_maps(old, new, strategy == "deep_merge")
        if kind == parameters.LIST:
            return parameters.converted(old, kind) + parameters.converted(new, kind)
        return old + new
    except BAD_ARGUMENTS:
        cause = f"the environments' values of {quoted(name)} cannot be merged"
        raise Invalid(cause, ROOT, PARAMETERS, name) from None


def _merged_maps(old: Any, new: Any, is_deep: bool) -> Any:
    for key, value in new.items():
        if is_deep and old.get(key) and type(value) is dict:
            old[key] = _merged_maps(old[key], value, is_deep)
        elif is_deep and old.get(key) and type(value) in (list, str):
            old[key] = old[key] + value
        elif value is not None:
            old[key] = value
    return old
