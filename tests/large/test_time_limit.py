import pytest


@pytest.mark.settings({"holistic.time_limit": "0.05"})
def test_a_search_that_is_cut_short_says_so(cloud):
    order = cloud.order()
    # Only a filter knows which hosts could run it.
    order.spec.image.properties.hw_architecture = "aarch64"

    fault = cloud.call(order).fault.removeprefix("No valid host was found. ")

    assert fault.startswith("The scheduler ran out of time")
