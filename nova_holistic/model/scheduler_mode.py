"""The values of ``[holistic] mode``."""

import enum


class SchedulerMode(enum.StrEnum):
    ACTIVE = "active"
    #: Nova's own code decides and claims, and we only report where we differ.
    SHADOW = "shadow"
