"""Questions to the API must not crowd out real requests."""

from concurrent.futures import ThreadPoolExecutor, as_completed

import pytest

from tests.e2e.api import send


@pytest.mark.long
@pytest.mark.settings(
    {"holistic.costs": "wishes,weighers,gate", "scheduler.workers": "1"}
)
def test_dry_runs_beyond_a_workers_share_are_told_to_try_again(cloud):
    def dry_run():
        body = {"flavor": "small", "count": 2}
        return send(cloud, "admin", "POST", "/v1/dry-runs", json=body)

    # Each of the two workers takes two.
    with ThreadPoolExecutor(5) as clients, cloud.racing():
        calls = [clients.submit(dry_run) for _ in range(5)]
        first = next(as_completed(calls, timeout=30)).result()

    assert first.status_code == 429 and "Try again" in first.text
    assert {call.result().status_code for call in calls} == {200, 429}
    assert dry_run().json()["fits"]
