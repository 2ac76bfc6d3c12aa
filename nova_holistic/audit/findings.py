"""What the audit can find."""

import enum
from collections.abc import Sequence
from typing import NamedTuple

from nova_holistic.capacity import survival


class Check(enum.StrEnum):
    POLICY_ERROR = "policy-error"
    BROKEN_RULE = "broken-rule"
    DOWN_HOST = "down-host"
    OVERBOOKED_HOST = "overbooked-host"
    OVERLOADED_UPLINK = "overloaded-uplink"
    OFF_SEGMENT = "off-segment"
    INCOMPLETE_AGGREGATE = "incomplete-aggregate"
    FULL_SEGMENT = "full-segment"
    NEARLY_FULL_SEGMENT = "nearly-full-segment"
    UNKNOWN_SEGMENTS = "unknown-segments"
    UNMAPPED_HOST = "unmapped-host"
    LEAKED_ALLOCATION = "leaked-allocation"
    CANNOT_SURVIVE = survival.CANNOT_SURVIVE
    SURVIVAL_UNKNOWN = survival.SURVIVAL_UNKNOWN
    POLICY_WARNING = "policy-warning"
    MISSING_USAGE = "missing-usage"
    RACK_SPANS_ZONES = "rack-spans-zones"
    UNLABELLED_HOST = "unlabelled-host"
    INVALID_HINT = "invalid-hint"
    INVALID_RULE = "invalid-rule"


class Finding(NamedTuple):
    check: Check
    subject: str
    message: str
    hosts: Sequence[str] = ()
    #: For a policy's row: the message with names, in place of its tuple of ids.
    in_words: str = ""
