"""What one worker counts for Prometheus."""

from collections.abc import Callable, Iterable
from typing import Any

import prometheus_client as prometheus

from nova_holistic.decision.timings import DecisionRecord
from nova_holistic.scheduler.shadow.findings import Difference, Dropped

_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
_SIZES = (1, 2, 5, 10, 20, 50, 100, 500)


class Metrics:
    def __init__(self, index_age: Callable[[], float]) -> None:
        # Its own, since openstacksdk fills the default one.
        self.registry = prometheus.CollectorRegistry()
        ours: dict[str, Any] = {"namespace": "nova_holistic", "registry": self.registry}
        counter, histogram = prometheus.Counter, prometheus.Histogram
        self._stages = histogram(
            "stage_seconds", "Time in each stage.", ["stage"], buckets=_SECONDS, **ours
        )
        self._batches = histogram(
            "batch_requests", "Requests decided together.", buckets=_SIZES, **ours
        )
        self._decisions = counter(
            "decisions", "Decisions, by how their plan was found.", ["method"], **ours
        )
        self._conflicts = counter(
            "conflicts", "Claims that were lost or undone.", **ours
        )
        self._requests = counter(
            "requests", "Requests, by outcome.", ["outcome"], **ours
        )
        self._refusals = counter(
            "refusals", "Refusals, by their cause.", ["rule"], **ours
        )
        self._shadow_judged = counter(
            "shadow_judged",
            "Nova's answers, by how ours differ.",
            ["difference"],
            **ours,
        )
        self._shadow_dropped = counter(
            "shadow_dropped", "Nova's answers that were not judged.", ["reason"], **ours
        )
        # Prometheus sees no increase in a series that begins at 1, so an alert would
        # miss the first finding.
        for difference in Difference:
            self._shadow_judged.labels(difference)
        for reason in Dropped:
            self._shadow_dropped.labels(reason)
        self._shadow_seconds = histogram(
            "shadow_seconds",
            "Time to decide on a judged request, without the claim.",
            ["scheduler"],
            buckets=_SECONDS,
            **ours,
        )
        age = prometheus.Gauge("index_age_seconds", "Of the stalest index.", **ours)
        age.set_function(index_age)

    def decided(self, record: DecisionRecord) -> None:
        for stage, seconds in record.seconds.items():
            self._stages.labels(stage).observe(seconds)
        self._batches.observe(record.requests)
        self._decisions.labels(record.method or "none").inc()
        self._conflicts.inc(record.conflicts)

    def waited(self, seconds: float) -> None:
        self._stages.labels("wait").observe(seconds)

    def placed(self) -> None:
        self._requests.labels("placed").inc()

    def refused(self, causes: Iterable[str]) -> None:
        self._requests.labels("refused").inc()
        for cause in causes:
            self._refusals.labels(cause).inc()

    def shadow_judged(self, difference: str, novas: float, ours: float) -> None:
        self._shadow_seconds.labels("nova").observe(novas)
        self._shadow_seconds.labels("holistic").observe(ours)
        self._shadow_judged.labels(difference).inc()

    def shadow_dropped(self, reason: str) -> None:
        self._shadow_dropped.labels(reason).inc()
