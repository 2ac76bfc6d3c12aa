"""The parameters and environment that Heat gets for a held pattern.

The store has only the values that placement read, since any other may be a secret. The
rest come with the request that deploys the pattern.
"""

import json
from collections.abc import Mapping
from http import HTTPStatus
from pathlib import Path
from typing import Any

from nova_holistic.api.views import Answer
from nova_holistic.files.source import Source
from nova_holistic.model.text import quoted
from nova_holistic.patterns import reading
from nova_holistic.patterns.hot import dialects
from nova_holistic.patterns.hot.document import if_template
from nova_holistic.patterns.hot.environment import DEFAULTS, PARAMETERS, REGISTRY
from nova_holistic.patterns.hot.inputs import MOST_RENDERED_MEGABYTES, StackInputs
from nova_holistic.patterns.hot.parameters import type_of
from nova_holistic.patterns.storing import StoredStack
from nova_holistic.wire import RequestError

Environment = Mapping[str, Any]


def given_later(stored: StoredStack, inputs: StackInputs) -> Environment:
    """Merge the environments of a request that brings no template."""
    if not (inputs.environment or inputs.environment_files):
        return {}
    # Merging needs only the parameters' types. The stored files cannot be sent through
    # the reader again, because rendering may have taken them past its limits.
    declared: dict[str, Any] = {}
    for text in (*stored.files.values(), stored.template):
        source = Source(Path(), MOST_RENDERED_MEGABYTES, text.encode())
        if document := if_template(source):
            section = document.root.get(PARAMETERS)
            for name, each in section.items() if type(section) is dict else ():
                declared[name] = {"type": type_of(each)}
    outline = json.dumps({dialects.HOT: "wallaby", PARAMETERS: declared})
    return reading.environment(reading.source_of(Path("environment"), outline), inputs)


def require_unchanged(
    pattern: Answer,
    stored: StoredStack,
    parameters: Mapping[str, str],
    environment: Environment,
) -> None:
    """Refuse values other than those that the room was held for, and missing ones."""
    sections = {
        PARAMETERS: {**environment.get(PARAMETERS, {}), **parameters},
        DEFAULTS: environment.get(DEFAULTS, {}),
    }
    for section, given in sections.items():
        for name in pattern[section].keys() & given.keys():
            if _as_given(given[name]) != _as_given(pattern[section][name]):
                reason = f"The room was held for another value of {quoted(name)}."
                raise RequestError(HTTPStatus.CONFLICT, reason)
    mapped = stored.environment.get(REGISTRY, {})
    for name in environment.get(REGISTRY, {}).keys() - mapped.keys():
        reason = f"The room was held with no {quoted(name)} in the {REGISTRY}."
        raise RequestError(HTTPStatus.CONFLICT, reason)
    # Heat would take their defaults. They cannot be compared, so if a hidden one has
    # changed, a server that differs from its hold is placed again.
    if missing := set(pattern["unstored_parameters"]).difference(*sections.values()):
        names = ", ".join(map(quoted, sorted(missing)))
        reason = f"Give {names} again. A value that may be secret is not stored."
        raise RequestError(HTTPStatus.CONFLICT, reason)


def for_heat(
    stored: StoredStack, parameters: Mapping[str, str], environment: Environment
) -> dict[str, Any]:
    """The fields of Heat's request. Where both have a value, the stored one counts."""
    merged = {**environment, **stored.environment}
    for section in environment.keys() & stored.environment.keys() - {REGISTRY}:
        given, kept = environment[section], stored.environment[section]
        if type(kept) is dict:
            merged[section] = given | kept
        else:
            merged[section] = kept + [each for each in given if each not in kept]
    return {**stored._asdict(), "environment": merged, PARAMETERS: dict(parameters)}


def _as_given(value: Any) -> str:
    """An environment's 3 is the command line's "3"."""
    return value if type(value) is str else json.dumps(value, sort_keys=True)
