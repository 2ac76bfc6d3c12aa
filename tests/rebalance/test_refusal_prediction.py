"""What a preview expects Nova to refuse."""

from unittest.mock import Mock

import pytest

from nova_holistic.live.service import CloudError
from nova_holistic.rebalance.refusal_prediction import RefusalPredictor

TPM = {"hw:tpm_version": "2.0"}


def predictor(specs, image, shares):
    server = {"flavor": {"extra_specs": specs}, "image": image}
    return RefusalPredictor(Mock(find=Mock(side_effect=[{"server": server}, shares])))


@pytest.mark.parametrize(
    ("specs", "properties", "cause"),
    [
        ({}, None, None),
        (TPM, None, "it has a vTPM"),
        ({}, {"hw_tpm_version": "2.0"}, "it has a vTPM"),
        (TPM | {"hw:tpm_secret_security": "host"}, {}, None),
        ({"hw:mem_encryption": "True"}, {}, "it has encrypted memory"),
        ({}, {"hw_mem_encryption": "yes"}, "it has encrypted memory"),
        ({"hw:mem_encryption": "false"}, {}, None),
        ({"accel:device_profile": "fpga"}, {}, "it has a Cyborg device"),
    ],
)
def test_causes_in_the_flavor_and_the_image(specs, properties, cause):
    # Nova shows "" as the image of a server that boots from a volume.
    image = "" if properties is None else {"properties": properties}

    assert predictor(specs, image, {"shares": []}).refusal("s") == cause


def test_shares_that_the_user_may_not_list_are_noted():
    limited = predictor({}, "", CloudError("Policy does not allow it.", 403))

    assert limited.refusal("s") is None and limited.unchecked == {"s"}


def test_an_error_is_not_taken_for_no_shares():
    with pytest.raises(CloudError):
        predictor({}, "", CloudError("Unexpected API Error.", 500)).refusal("s")
