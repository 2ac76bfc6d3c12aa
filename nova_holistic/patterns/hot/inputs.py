"""What comes with a template, and its limits. Light enough for the client."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

#: The size of one file, and of all of them together.
MOST_MEGABYTES = 1
MOST_TOTAL_MEGABYTES = 2
#: The size of all files with their hints. A nested template is copied for each use.
MOST_RENDERED_MEGABYTES = 4
MOST_FILES = 1000
#: In one file: the levels of mappings and lists, and the values that aliases add.
MOST_DEPTH = 50
MOST_ALIASED = 50_000
#: The levels of nested stacks. As in Heat, a group is a level too.
MOST_NESTING = 10
#: The values that may be computed, which bounds the time and memory of reading.
MOST_STEPS = 1_000_000


@dataclass(frozen=True, kw_only=True)
class StackInputs:
    """As Heat's API takes them. No path or URL in them is ever opened."""

    #: The text of each ``get_file``, nested template and environment file.
    files: Mapping[str, str] = field(default_factory=dict)
    environment: Mapping[str, Any] = field(default_factory=dict)
    #: Keys of ``files``, which are merged over ``environment`` in this order.
    environment_files: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Rendered:
    """What Heat is given to create the stack."""

    template: dict[str, Any]
    #: Without the environment files.
    files: dict[str, str] = field(default_factory=dict)
    #: Without the parameters that placement did not read, which may be secret.
    environment: dict[str, Any] = field(default_factory=dict)
