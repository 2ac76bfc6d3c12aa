"""What can come of one request in shadow mode. The values are labels of metrics."""

import enum
from typing import NamedTuple


class Difference(enum.StrEnum):
    #: The hosts may differ, but neither answer is better.
    NONE = "none"
    BROKE_RULE = "broke_rule"
    REFUSED_WHAT_FITS = "refused_what_fits"
    WORSE_WISH = "worse_wish"
    #: Nova placed it and broke no rule, but we would refuse it, as for a bad hint.
    WOULD_REFUSE = "would_refuse"


class Dropped(enum.StrEnum):
    """Why a request was not judged."""

    QUEUE_FULL = "queue_full"
    TOO_OLD = "too_old"
    #: The cloud changed during Nova's decision, so what Nova saw is not known.
    RACE = "race"
    ERROR = "error"


class Finding(NamedTuple):
    difference: Difference
    #: For the operator's log.
    detail: str
    #: How long our own decision would have taken, up to the claim.
    seconds: float
