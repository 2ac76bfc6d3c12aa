"""The shadow's counters, as Prometheus reads them."""

import pytest

from nova_holistic.scheduler.metrics import Metrics


@pytest.mark.parametrize(
    ("name", "labels"),
    [("judged", {"difference": "broke_rule"}), ("dropped", {"reason": "error"})],
)
def test_a_counter_begins_at_zero_so_that_its_first_rise_is_seen(name, labels):
    read = Metrics(lambda: 0).registry.get_sample_value

    assert read(f"nova_holistic_shadow_{name}_total", labels) == 0
