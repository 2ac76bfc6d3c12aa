import pytest


@pytest.mark.settings({"holistic.time_limit": "0.05"})
def test_a_search_that_is_cut_short_says_so(cloud):
    fault = cloud.refused(extra_specs={"hw:numa_nodes": "1"})

    assert fault.startswith("The scheduler ran out of time")
