"""Keeping the commands that migrate from running while Nova's own code decides."""

from nova_holistic.cli.command_inputs import Inputs
from nova_holistic.model.text import some


def check_may_migrate(inputs: Inputs) -> None:
    if hosts := inputs.settings.get("shadow_schedulers"):
        from nova_holistic.live.service import CloudError

        raise CloudError(
            f"--apply does not work while the scheduler on {some(hosts)} is in shadow "
            "mode, because Nova would not check the moves against the rules. Set "
            "[holistic] mode = active there, or leave out --apply to see the plan."
        )
