"""What the audit can find."""

import enum
from collections.abc import Sequence
from typing import NamedTuple


class Check(enum.StrEnum):
    POLICY_ERROR = "policy-error"
    BROKEN_RULE = "broken-rule"
    OVERBOOKED_HOST = "overbooked-host"
    OVERLOADED_UPLINK = "overloaded-uplink"
    UNMAPPED_HOST = "unmapped-host"
    LEAKED_ALLOCATION = "leaked-allocation"
    POLICY_WARNING = "policy-warning"
    MISSING_USAGE = "missing-usage"
    RACK_SPANS_ZONES = "rack-spans-zones"
    UNLABELLED_HOST = "unlabelled-host"
    INVALID_HINT = "invalid-hint"


class Finding(NamedTuple):
    check: Check
    subject: str
    message: str
    hosts: Sequence[str] = ()
