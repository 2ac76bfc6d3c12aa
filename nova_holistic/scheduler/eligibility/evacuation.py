"""Why Nova's API would refuse to evacuate a server, before any host is tried.

These are the conditions of the decorators on ``nova.compute.api.API.evacuate``.
"""

from typing import Any

from nova.network import model as network_model
from nova.virt import hardware


def refusal_for_attachments(ports: Any, has_share: bool) -> str | None:
    if has_share:
        return "it has a share"
    types = {vif["vnic_type"] for vif in ports}
    if types.intersection(network_model.VNIC_TYPES_ACCELERATOR):
        return "it has a port with an accelerator"
    return None


def refusal_for_spec(spec: Any) -> str | None:
    has_image = "image" in spec and spec.image and "properties" in spec.image
    if has_image and hardware.get_vtpm_constraint(spec.flavor, spec.image):
        return "it has an emulated TPM"
    return None
