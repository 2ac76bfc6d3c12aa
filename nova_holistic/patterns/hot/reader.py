"""Reads a Heat template, with its files and environment, as a pattern."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from nova_holistic.files.values import Invalid
from nova_holistic.model.text import quoted
from nova_holistic.patterns.hot import environment, rewriting
from nova_holistic.patterns.hot.environment import DEFAULTS, PARAMETERS, REGISTRY
from nova_holistic.patterns.hot.files import ROOT, Files, encoded
from nova_holistic.patterns.hot.inputs import (
    MOST_RENDERED_MEGABYTES,
    MOST_STEPS,
    Rendered,
    StackInputs,
)
from nova_holistic.patterns.hot.registry import Registry
from nova_holistic.patterns.hot.roles import Roles
from nova_holistic.patterns.hot.stacks import Context, Stack
from nova_holistic.patterns.hot.unknowns import Budget
from nova_holistic.patterns.pattern import Pattern, PoolTokens


def read(
    files: Files,
    name: str,
    parameters: Mapping[str, str],
    inputs: StackInputs,
    needs_values: bool,
) -> Pattern:
    merged, template = environment.merged(files, inputs), files.template(ROOT)
    context = Context(
        files=files,
        budget=Budget(MOST_STEPS),
        given={**merged.get(PARAMETERS, {}), **parameters},
        defaults=merged.get(DEFAULTS, {}),
        needs_values=needs_values,
    )
    for key in context.given.keys() - template.section(PARAMETERS).keys():
        section = template.dialect.key(PARAMETERS)
        raise Invalid(f"it has none named {quoted(key)}", ROOT, section)
    stack = Stack(
        context, template, Registry.of(context.budget, merged.get(REGISTRY, {}))
    )
    try:
        found = Roles(files, [each for top in stack.resources() for each in top.walk()])
    except RecursionError:
        cause = "its values depend on each other in a cycle, or in too long a chain"
        raise Invalid(cause, ROOT, template.dialect.key("resources")) from None
    given = _without_secrets(context.read_given, context.hidden)
    defaults = _without_secrets(context.read_defaults, context.hidden)
    declared = {key for each in files.templates for key in each.section(PARAMETERS)}
    unstored = _with_values(context.given).keys() - given.keys()
    unstored |= (context.defaults.keys() & declared) - defaults.keys()
    read_values = {PARAMETERS: _with_values(given), DEFAULTS: _with_values(defaults)}
    return Pattern(
        name=name,
        roles=found.roles,
        not_held=found.not_held,
        unattached_volumes=found.unattached_volumes,
        template=template.root,
        rewrite=_Rewriter(context, inputs, found, {**merged, **read_values}),
        parameters=given,
        parameter_defaults=defaults,
        unstored_parameters=sorted(unstored),
        fault=files.fault,
    )


@dataclass
class _Rewriter:
    context: Context
    inputs: StackInputs
    found: Roles
    #: It has only the parameters that placement has read.
    environment: Mapping[str, Any]

    def __call__(self, holds: Mapping[str, str], pools: PoolTokens) -> Rendered:
        files = self.context.files
        self.context.budget.renew()
        try:
            changed = rewriting.Rewriting(files, self.found.sites, holds, pools)
            texts = self._texts(changed.copies)
        except Invalid as error:
            raise files.fault(error.key_path, str(error)) from None
        return Rendered(
            template=self._with_defaults(changed.template),
            files=texts,
            environment={key: each for key, each in self.environment.items() if each},
        )

    def _texts(self, copies: Mapping[str, Any]) -> dict[str, str]:
        files = self.context.files
        left_out = set(self.inputs.environment_files) - files.included
        texts = {key: text for key, text in files.texts.items() if key not in left_out}
        size = sum(len(encoded(text)) for text in texts.values())
        for key, template in copies.items():
            texts[key] = rewriting.as_text(template)
            if (
                size := size + len(encoded(texts[key]))
            ) > MOST_RENDERED_MEGABYTES * 2**20:
                limit = f"the limit of {MOST_RENDERED_MEGABYTES} MiB"
                cause = f"with a copy of a template for each use, it is over {limit}"
                raise Invalid(cause, ROOT)
        return texts

    def _with_defaults(self, template: dict[str, Any]) -> dict[str, Any]:
        """So that the template alone still creates what the room is held for."""
        key = self.context.files.template(ROOT).dialect.key
        for name, value in self.environment[PARAMETERS].items():
            declared = template[key(PARAMETERS)]
            changed = {**declared[name], key("default"): value}
            template[key(PARAMETERS)] = {**declared, name: changed}
        return template


def _without_secrets(values: Mapping[str, Any], hidden: set[str]) -> dict[str, Any]:
    """A condition may look at a password, which must not be stored because of that."""
    return {k: each for k, each in values.items() if each is None or k not in hidden}


def _with_values(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
